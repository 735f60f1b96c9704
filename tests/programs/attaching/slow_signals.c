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

int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
	if (sig != SIGRTMIN || !act || act->sa_handler == SIG_DFL)
		return NEXT(sigaction)(sig, act, oact);
	handler = act->sa_handler;
	return NEXT(sigaction)(sig, &(struct sigaction){ .sa_handler = handle_slowly }, oact);
}

int waitid(idtype_t idtype, id_t id, siginfo_t *infop, int options)
{
	if (!(options & WNOHANG))
		dawdle();
	return NEXT(waitid)(idtype, id, infop, options);
}
