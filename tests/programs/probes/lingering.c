// SPDX-License-Identifier: MIT
// Exits with threads that wait long for a CPU to die on, if another program wants it.
#include <linux/sched.h>
#include <pthread.h>
#include <semaphore.h>

enum {
	THREADS = 8
};

static sem_t running;

__attribute__((noinline)) void hit(void)
{
	__asm__ volatile("");
}

// Each moment that an idle thread runs for puts off its next turn by hundreds of them.
static void *spin(void *unused)
{
	pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){ 0 });
	sem_post(&running);
	for (;;)
		__asm__ volatile("");
	return unused;
}

int main(void)
{
	sem_init(&running, 0, 0);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, spin, NULL);
	for (int i = 0; i < THREADS; i++)
		sem_wait(&running);
	hit();
	return 0;
}
