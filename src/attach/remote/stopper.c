// SPDX-License-Identifier: MIT
// A traced thread is in danger: each of its signals waits for the tracer, ignored signals break its
// waits, setuid programs run without their rights, and no debugger can attach. So a thread is
// seized for one stop and detached again, and between samples the target is not traced at all.
//
// Nothing here depends on cprof living on. PTRACE_INTERRUPT sends no signal, so no stop is left
// behind when the tracer dies; and stops are only peeked at, so a signal that a thread was about to
// take stays with it.
#include "attach/remote/stopper.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
	FIRST_ALARM_REPEAT_NS = 500000,
	LAST_ALARM_REPEAT_NS = 2000000000,
	STUCK_CHECK_NS = 10000000,
	EXIT_CHECK_NS = 100000,
	MOST_EXIT_CHECKS = 1000,
};

// An alarm repeats, in case it comes just before the wait begins. Each repeat takes twice as long,
// or a machine that is slow to handle one would do nothing else, with a thread left stopped.
static _Thread_local struct {
	timer_t timer;
	volatile sig_atomic_t repeat_ns; // 0 between waits
} wait_alarm;

static void set_alarm(int flags, struct timespec first, int64_t repeat_ns)
{
	wait_alarm.repeat_ns = repeat_ns;
	timer_settime(wait_alarm.timer, flags,
		      &(struct itimerspec){ clock_timespec(repeat_ns), first }, NULL);
}

static void postpone_alarm(int signal)
{
	int saved_errno = errno;
	int64_t repeat_ns = INT64_C(2) * wait_alarm.repeat_ns;
	if (repeat_ns > 0 && repeat_ns < LAST_ALARM_REPEAT_NS)
		set_alarm(0, clock_timespec(repeat_ns), repeat_ns);
	errno = saved_errno;
}

static bool take_from(struct pid_list *list, pid_t tid)
{
	vec_for_each(item, list) {
		if (*item == tid) {
			*item = list->items[--list->count];
			return true;
		}
	}
	return false;
}

static bool is_running(pid_t tid)
{
	struct proc_stat stat;
	return proc_read_stat(tid, tid, &stat) && (stat.state == 'R' || stat.state == 't');
}

static bool process_has_signal(pid_t tid)
{
	struct __ptrace_peeksiginfo_args first = { .flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1 };
	siginfo_t signal;
	return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &signal) > 0;
}

// A thread that is let go may take a signal for which another was woken. The woken one would then
// fail its call without ever stopping, so it is made to stop.
static void catch_woken_threads(struct stopper *stopper)
{
	vec_for_each(tid, &stopper->guarded)
		if (is_running(*tid))
			stopper_request(stopper, *tid);
}

static bool guards_are_needed(const struct stopper *stopper)
{
	vec_for_each(tid, &stopper->awaited)
		if (!pid_list_contains(&stopper->guarded, *tid))
			return true;
	return false;
}

static void serve_stop(struct stopper *stopper, pid_t tid, int status)
{
	bool awaited = take_from(&stopper->awaited, tid);
	bool guarded = take_from(&stopper->guarded, tid);
	struct stopped_thread thread;
	bool wanted = stopped_thread_examine(tid, &thread) && awaited;
	if (wanted)
		stopper->copy(stopper->context, &thread);
	if (!guarded && stopper->guarded.count > 0 && process_has_signal(tid))
		catch_woken_threads(stopper);
	bool has_signal = status >> 8 != PTRACE_EVENT_STOP;
	void *signal = (void *)(uintptr_t)(has_signal ? status : 0);
	// On detaching, the kernel itself puts a thread of a stopped process back to sleep.
	bool process_stops = !has_signal && (status & 0xff) != SIGTRAP;
	guarded = guarded && !process_stops && guards_are_needed(stopper);
	// Failure means that it was killed, and its end is still to be served.
	if (ptrace(guarded ? PTRACE_CONT : PTRACE_DETACH, tid, NULL, signal) < 0 || guarded)
		vec_push(&stopper->guarded, tid);
	if (wanted)
		stopper->copied(stopper->context, &thread);
}

// The real parent hears of a traced process's end only after the tracer has.
static void serve_end(struct stopper *stopper, const siginfo_t *end)
{
	take_from(&stopper->awaited, end->si_pid);
	take_from(&stopper->guarded, end->si_pid);
	if (stopper->launch && end->si_pid == launch_pid(stopper->launch))
		launch_note_exit(stopper->launch, end->si_code == CLD_EXITED
							  ? W_EXITCODE(end->si_status, 0)
							  : W_EXITCODE(0, end->si_status));
	waitpid(end->si_pid, NULL, WNOHANG | __WALL | __WNOTHREAD);
}

static bool serve_next(struct stopper *stopper, int options)
{
	siginfo_t info = {};
	if (waitid(P_ALL, 0, &info, options | WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD) <
		    0 &&
	    errno == ECHILD) {
		// An exec makes the process's main thread vanish without a word.
		stopper->awaited.count = 0;
		stopper->guarded.count = 0;
	}
	if (info.si_pid == 0)
		return false;
	if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED)
		serve_stop(stopper, info.si_pid, info.si_status);
	else
		serve_end(stopper, &info);
	return true;
}

static bool is_awaited(const struct stopper *stopper, pid_t tid)
{
	return tid ? pid_list_contains(&stopper->awaited, tid) : stopper->awaited.count > 0;
}

void stopper_serve(struct stopper *stopper, pid_t tid, int64_t deadline_ns)
{
	if (is_awaited(stopper, tid)) {
		// waitid has no timeout of its own.
		set_alarm(TIMER_ABSTIME, clock_deadline(deadline_ns), FIRST_ALARM_REPEAT_NS);
		while (is_awaited(stopper, tid) && clock_now_ns() < deadline_ns)
			serve_next(stopper, 0);
		set_alarm(0, (struct timespec){}, 0);
	}
	while (stopper->awaited.count + stopper->guarded.count > 0 && serve_next(stopper, WNOHANG))
		continue;
}

static bool expects_stop(const struct stopper *stopper)
{
	vec_for_each(tid, &stopper->awaited)
		if (is_running(*tid))
			return true;
	return false;
}

bool stopper_finish(struct stopper *stopper, int64_t deadline_ns)
{
	do {
		int64_t check_ns = clock_now_ns() + STUCK_CHECK_NS;
		stopper_serve(stopper, 0, MIN(deadline_ns, check_ns));
		if (!expects_stop(stopper))
			return true;
	} while (clock_now_ns() < deadline_ns);
	return false;
}

int stopper_request(struct stopper *stopper, pid_t tid)
{
	if (is_awaited(stopper, tid))
		return 0;
	if (!pid_list_contains(&stopper->guarded, tid) && ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
		return -errno;
	// This fails only for a thread that has just died, and then its end is served.
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	vec_push(&stopper->awaited, tid);
	return 0;
}

void stopper_guard(struct stopper *stopper, pid_t tid)
{
	if (!pid_list_contains(&stopper->guarded, tid) &&
	    (is_awaited(stopper, tid) || ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0))
		vec_push(&stopper->guarded, tid);
}

void stopper_defer_suspension(bool defer)
{
	sigset_t suspend;
	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	pthread_sigmask(defer ? SIG_BLOCK : SIG_UNBLOCK, &suspend, NULL);
}

struct tracer_thread {
	struct stopper *stopper;
	void (*body)(void *context);
	pid_t tid;
	struct error *error;
};

static void *run_tracer(void *argument)
{
	struct tracer_thread *tracer = argument;
	struct stopper *stopper = tracer->stopper;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
	event._sigev_un._tid = tracer->tid = syscall(SYS_gettid);
	if (timer_create(CLOCK_MONOTONIC, &event, &wait_alarm.timer) < 0) {
		tracer->error = error_os(errno, "cannot create a timer");
		return NULL;
	}
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGRTMIN);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	tracer->body(stopper->context);
	stopper_serve(stopper, 0, 0);
	timer_delete(wait_alarm.timer);
	vec_free(&stopper->awaited);
	vec_free(&stopper->guarded);
	return NULL;
}

struct error *stopper_run(struct stopper *stopper, void (*body)(void *context))
{
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = postpone_alarm }, NULL);
	struct tracer_thread tracer = { stopper, body };
	pthread_t thread;
	TRY(thread_start("cprof-tracer", run_tracer, &tracer, &thread));
	pthread_join(thread, NULL);
	// A join returns a moment before the kernel lets go of the thread's tracees.
	struct timespec pause = clock_timespec(EXIT_CHECK_NS);
	for (int i = 0; i < MOST_EXIT_CHECKS && syscall(SYS_tgkill, getpid(), tracer.tid, 0) == 0;
	     i++)
		nanosleep(&pause, NULL);
	return tracer.error;
}
