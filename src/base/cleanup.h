// SPDX-License-Identifier: MIT
// Guards that release a local variable when it leaves scope.
#pragma once

#include <stdlib.h>
#include <unistd.h>

// DEFINE_GUARD(struct thing, thing_destroy) allows `GUARD(thing_destroy) struct thing *t = ...`.
#define DEFINE_GUARD(type, destroy)                                                                \
	static inline void destroy##_guard(type **pointer)                                         \
	{                                                                                          \
		if (*pointer)                                                                      \
			destroy(*pointer);                                                         \
	}
#define GUARD(destroy) __attribute__((cleanup(destroy##_guard)))

// For a struct that lives on the stack: `SCOPED(buffer_deinit) struct buffer b = {};`.
#define SCOPED(deinit) __attribute__((cleanup(deinit)))

static inline void free_guard(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

#define AUTO_FREE GUARD(free)
#define AUTO_CLOSE SCOPED(close_fd)

// Hands a guarded pointer on, disarming the guard.
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken_ = (pointer);                                            \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
