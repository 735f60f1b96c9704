// SPDX-License-Identifier: MIT
#include "daemon/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"

// Takes "127.0.0.1", "localhost" and "[::1]".
static bool parse_host(const char *text, size_t length, struct listen_address *address)
{
	*address = (struct listen_address){};
	if (length > 2 && text[0] == '[' && text[length - 1] == ']') {
		AUTO_FREE char *inner = xstrndup(text + 1, length - 2);
		address->v6.sin6_family = AF_INET6;
		return inet_pton(AF_INET6, inner, &address->v6.sin6_addr) == 1;
	}
	AUTO_FREE char *host = xstrndup(text, length);
	bool is_named = strcasecmp(host, "localhost") == 0 || strcasecmp(host, "localhost.") == 0;
	address->v4.sin_family = AF_INET;
	return inet_pton(AF_INET, is_named ? "127.0.0.1" : host, &address->v4.sin_addr) == 1;
}

struct error *listen_address_parse(const char *text, struct listen_address *address)
{
	const char *colon = strrchr(text, ':');
	bool has_host = colon && colon > text;
	uint64_t port;
	AUTO_ERROR struct error *bad_port =
		parse_integer(colon ? colon + 1 : text, 0, UINT16_MAX, &port);
	const char *host = has_host ? text : "localhost";
	if (bad_port ||
	    !parse_host(host, has_host ? (size_t)(colon - text) : strlen(host), address))
		return error_usage("'%s' is not a port or an address, such as 6060, 10.0.0.5:6060 "
				   "or [::]:6060",
				   text);
	*(address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) =
		htons(port);
	return NULL;
}

bool listen_address_is_loopback(const struct listen_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool host_is_loopback(const char *host)
{
	size_t length = strlen(host);
	const char *colon = strrchr(host, ':');
	if (colon && !colon[1 + strspn(colon + 1, "0123456789")])
		length = colon - host;
	struct listen_address address;
	return parse_host(host, length, &address) && listen_address_is_loopback(&address);
}

static char *describe(const struct listen_address *address)
{
	char host[INET6_ADDRSTRLEN];
	if (address->any.sa_family == AF_INET)
		return xasprintf("%s:%u",
				 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
				 ntohs(address->v4.sin_port));
	return xasprintf("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
			 ntohs(address->v6.sin6_port));
}

struct error *listen_open(const struct listen_address *address, int *result)
{
	AUTO_FREE char *wanted = describe(address);
	struct listen_address bound = *address;
	socklen_t size = address->any.sa_family == AF_INET ? sizeof(bound.v4) : sizeof(bound.v6);
	AUTO_CLOSE int fd =
		socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &bound.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &bound.any, &size) < 0)
		return error_os(errno, "cannot listen on %s", wanted);
	AUTO_FREE char *actual = describe(&bound);
	log_info("listening on http://%s/", actual);
	*result = take_fd(&fd);
	return NULL;
}
