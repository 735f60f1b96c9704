// SPDX-License-Identifier: MIT
// Preloaded into cprof, imitates a machine so slow that a wait for a stop outlasts its alarm, and
// that the alarm takes longer to handle than to come again.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void (*handler)(int);

static void dawdle(void)
{
	nanosleep(&(struct timespec){ 0, 3000000 }, NULL);
}

static void handle_slowly(int number)
{
	handler(number);
	close(creat("alarmed", 0644));
	dawdle();
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	if (number != SIGRTMIN || !action || action->sa_handler == SIG_DFL)
		return NEXT(sigaction)(number, action, old);
	handler = action->sa_handler;
	return NEXT(sigaction)(number, &(struct sigaction){ .sa_handler = handle_slowly }, old);
}

int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
	if (!(options & WNOHANG))
		dawdle();
	return NEXT(waitid)(type, id, info, options);
}
