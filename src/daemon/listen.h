// SPDX-License-Identifier: MIT
// The address that --listen names, and who may speak to it.
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "base/units.h"

struct listen_address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
};

// PORT, which means loopback, or ADDRESS:PORT with a numeric address or "localhost".
MUST_USE struct error *listen_address_parse(const char *text, struct listen_address *address);
bool listen_address_is_loopback(const struct listen_address *address);

// Says where it listens, which for port 0 the kernel chooses.
MUST_USE struct error *listen_open(const struct listen_address *address, int *fd);

// Whether a Host header names this machine's loopback. A page on another site can reach a loopback
// port by pointing its own name there, but it cannot change that header.
bool host_is_loopback(const char *host);
