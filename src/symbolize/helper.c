// SPDX-License-Identifier: MIT
#include "symbolize/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "symbolize/serve.h"

enum {
	PIPE_BYTES = 1 << 20,
	READ_BYTES = 64 << 10,
	// So that a flood of replies cannot keep the caller from its rings.
	MOST_BYTES_AT_ONCE = 2 << 20,
	REAP_PATIENCE_MS = 200,
};

// Moves a descriptor out of the way of the numbers that the helper expects.
static int move_up(int fd)
{
	AUTO_CLOSE int low = fd;
	return fcntl(low, F_DUPFD_CLOEXEC, HELPER_REPLY_FD + 1);
}

// Whatever asks cprof to end (Ctrl-C, or a service manager's signal to the whole cgroup) must leave
// the helper to finish the names.
static int spawn(pid_t *pid, char **argv, int request_fd, int reply_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, request_fd, HELPER_REQUEST_FD);
	posix_spawn_file_actions_adddup2(&actions, reply_fd, HELPER_REPLY_FD);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGINT);
	sigaddset(&blocked, SIGTERM);
	sigaddset(&blocked, SIGHUP);
	sigaddset(&blocked, SIGUSR1);
	posix_spawnattr_setsigmask(&attributes, &blocked);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
	int result = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return result;
}

struct error *helper_start(struct helper *helper, const char *mode,
			   const struct debug_search *search)
{
	int sockets[2], pipe_ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return error_os(errno, "cannot make a socket for cprof's helper");
	AUTO_CLOSE int our_requests = sockets[0];
	AUTO_CLOSE int its_requests = move_up(sockets[1]);
	if (pipe2(pipe_ends, O_CLOEXEC) < 0)
		return error_os(errno, "cannot make a pipe for cprof's helper");
	AUTO_CLOSE int our_replies = pipe_ends[0];
	AUTO_CLOSE int its_replies = move_up(pipe_ends[1]);
	fcntl(our_replies, F_SETFL, O_NONBLOCK);
	fcntl(our_replies, F_SETPIPE_SZ, PIPE_BYTES);

	AUTO_FREE const char **argv = xcalloc(search->dir_count + 4, sizeof(*argv));
	argv[0] = "cprof";
	argv[1] = DEBUG_HELPER_COMMAND;
	argv[2] = mode;
	for (size_t i = 0; i < search->dir_count; i++)
		argv[3 + i] = search->dirs[i];
	pid_t pid;
	int result = its_requests < 0 || its_replies < 0
			     ? EMFILE
			     : spawn(&pid, (char **)argv, its_requests, its_replies);
	if (result != 0)
		return error_os(result, "cannot start cprof's helper");
	helper->pid = pid;
	helper->request_fd = take_fd(&our_requests);
	helper->reply_fd = take_fd(&our_replies);
	return NULL;
}

int64_t helper_cpu_ns(const struct helper *helper)
{
	clockid_t clock;
	bool is_running = helper->pid && clock_getcpuclockid(helper->pid, &clock) == 0;
	return helper->past_cpu_ns + (is_running ? clock_read_ns(clock) : 0);
}

int helper_stop(struct helper *helper)
{
	if (!helper->pid)
		return 0;
	helper->past_cpu_ns = helper_cpu_ns(helper);
	// One that is stuck on a dead file server does not die, and is left behind.
	int status = 0;
	int64_t deadline_ns = clock_now_ns() + REAP_PATIENCE_MS * NS_PER_MS;
	while (waitpid(helper->pid, &status, WNOHANG) == 0 && clock_now_ns() < deadline_ns) {
		kill(helper->pid, SIGKILL);
		usleep(200);
	}
	helper->pid = 0;
	close_fd(&helper->request_fd);
	close_fd(&helper->reply_fd);
	buffer_deinit(&helper->received);
	helper->received = (struct buffer){};
	helper->taken_bytes = 0;
	return status;
}

bool helper_receive(struct helper *helper)
{
	struct buffer *received = &helper->received;
	if (helper->taken_bytes > 0) {
		received->size -= helper->taken_bytes;
		memmove(received->data, received->data + helper->taken_bytes, received->size);
		helper->taken_bytes = 0;
	}
	for (size_t start = received->size; received->size - start < MOST_BYTES_AT_ONCE;) {
		uint8_t *room = buffer_reserve(received, READ_BYTES);
		ssize_t count = TEMP_FAILURE_RETRY(read(helper->reply_fd, room, READ_BYTES));
		if (count <= 0)
			return count < 0 && errno == EAGAIN;
		received->size += count;
	}
	return true;
}

bool helper_next_reply(struct helper *helper, struct cursor *reply)
{
	struct cursor rest = cursor_make(helper->received.data, helper->received.size);
	cursor_seek(&rest, helper->taken_bytes);
	uint32_t size = cursor_u32(&rest);
	*reply = cursor_slice(&rest, size);
	if (!rest.failed)
		helper->taken_bytes = rest.offset;
	return !rest.failed || size > MOST_REPLY_BYTES;
}
