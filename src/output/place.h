// SPDX-License-Identifier: MIT
// Finds what an output path leads to. cprof is often root in a folder where others can write, so it
// goes by the folder's descriptor, and refuses a link or a FIFO that someone else may have planted.
#pragma once

#include "base/error.h"

enum place_kind {
	PLACE_ABSENT,
	PLACE_FILE,
	PLACE_STREAM, // a device, a pipe, or an open descriptor such as /dev/stdout
};

// Start with `folder_fd` at -1.
struct place {
	int folder_fd;
	char *name;
	enum place_kind kind;
	bool is_descriptor;
};

void place_deinit(struct place *place);

// Fails unless the place can be written.
MUST_USE struct error *place_find(const char *path, struct place *place);

// These return a descriptor, or -1 with errno set.
int place_open_stream(const struct place *place);
// A new private file, which under sudo belongs to the user who ran it. With a NULL name it has
// none.
int create_private_file(int folder_fd, const char *name);
// The same, with a lock that tells readers that it is still growing, not cut short.
int create_recording_file(int folder_fd, const char *name);

// Under sudo, gives the file or folder to the user who ran it.
void give_to_invoking_user(int fd);
