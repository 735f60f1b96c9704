// SPDX-License-Identifier: MIT
// cprof's side of the holding process; tracer.c is the other.
#include "probe/kernel/thread_hold.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "probe/kernel/thread_hold_process.h"

#define REASSURANCE_INTERVAL_NS (50 * NS_PER_MS)

enum {
	QUEUE_BYTES = 8 << 20
};

struct thread_hold {
	pid_t pid;
	int seize_fd;
	int hold_fd;
	int64_t reassured_ns;
};

static bool make_pair(int *ours, int *theirs)
{
	int ends[2], size = QUEUE_BYTES;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	*ours = ends[0];
	*theirs = ends[1];
	if (setsockopt(*theirs, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
		setsockopt(*theirs, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
	return true;
}

struct error *thread_hold_create(int asked_fd, bool follow_forks, struct thread_hold **thread_hold)
{
	AUTO_CLOSE int seize_fd = -1, hold_fd = -1, their_seize_fd = -1, their_hold_fd = -1;
	if (!make_pair(&seize_fd, &their_seize_fd) || !make_pair(&hold_fd, &their_hold_fd))
		return error_os(errno, "cannot make a socket");
	struct tracer_setup setup = { getpid(), their_seize_fd, their_hold_fd, asked_fd,
				      follow_forks };
	pid_t pid = fork();
	if (pid < 0)
		return error_os(errno, "cannot start a process to follow forks");
	if (pid == 0)
		tracer_main(&setup);
	*thread_hold = xmalloc(sizeof(**thread_hold));
	**thread_hold = (struct thread_hold){ pid, take_fd(&seize_fd), take_fd(&hold_fd) };
	return NULL;
}

void thread_hold_destroy(struct thread_hold *thread_hold)
{
	if (!thread_hold)
		return;
	kill(thread_hold->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(thread_hold->pid, NULL, 0));
	close(thread_hold->seize_fd);
	close(thread_hold->hold_fd);
	free(thread_hold);
}

int thread_hold_fd(const struct thread_hold *thread_hold)
{
	return thread_hold->hold_fd;
}

int thread_hold_seize(struct thread_hold *thread_hold, pid_t pid)
{
	int result;
	if (send(thread_hold->seize_fd, &pid, sizeof(pid), MSG_NOSIGNAL) != sizeof(pid) ||
	    TEMP_FAILURE_RETRY(read(thread_hold->seize_fd, &result, sizeof(result))) !=
		    sizeof(result))
		return -EPIPE;
	return result;
}

bool thread_hold_next(struct thread_hold *thread_hold, struct hold *hold)
{
	return recv(thread_hold->hold_fd, hold, sizeof(*hold), MSG_DONTWAIT) == sizeof(*hold);
}

void thread_hold_release(struct thread_hold *thread_hold, const struct hold *hold)
{
	send(thread_hold->hold_fd, hold, sizeof(*hold), MSG_NOSIGNAL);
}

void thread_hold_reassure(struct thread_hold *thread_hold)
{
	int64_t now_ns = clock_now_ns();
	if (!thread_hold || now_ns - thread_hold->reassured_ns < REASSURANCE_INTERVAL_NS)
		return;
	thread_hold->reassured_ns = now_ns;
	const struct hold word = { HOLD_STILL_WORKING };
	send(thread_hold->hold_fd, &word, sizeof(word), MSG_NOSIGNAL | MSG_DONTWAIT);
}
