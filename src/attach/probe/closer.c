// SPDX-License-Identifier: MIT
#include "attach/probe/closer.h"

#include "base/thread.h"

enum {
	MOST_THREADS = 48
};

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct uprobe_links waiting;
	size_t idle_threads;
	bool is_ending;
	VEC(pthread_t) threads;
};

struct closer *closer_create(void)
{
	struct closer *closer = xcalloc(1, sizeof(*closer));
	pthread_mutex_init(&closer->lock, NULL);
	pthread_cond_init(&closer->changed, NULL);
	return closer;
}

static void *close_links(void *argument)
{
	struct closer *closer = argument;
	pthread_mutex_lock(&closer->lock);
	while (closer->waiting.count || !closer->is_ending) {
		if (!closer->waiting.count) {
			pthread_cond_wait(&closer->changed, &closer->lock);
			continue;
		}
		int fd = closer->waiting.items[--closer->waiting.count];
		closer->idle_threads--;
		pthread_mutex_unlock(&closer->lock);
		close(fd);
		pthread_mutex_lock(&closer->lock);
		closer->idle_threads++;
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

void closer_take(struct closer *closer, struct uprobe_links *links)
{
	pthread_mutex_lock(&closer->lock);
	vec_for_each(fd, links)
		vec_push(&closer->waiting, *fd);
	while (closer->idle_threads < closer->waiting.count &&
	       closer->threads.count < MOST_THREADS) {
		pthread_t thread;
		AUTO_ERROR struct error *error =
			thread_start("cprof-detach", close_links, closer, &thread);
		if (error)
			break;
		vec_push(&closer->threads, thread);
		closer->idle_threads++;
	}
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	vec_free(links);
}

void closer_destroy(struct closer *closer)
{
	if (!closer)
		return;
	pthread_mutex_lock(&closer->lock);
	closer->is_ending = true;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	// Helps, and does it all if no thread could be started.
	close_links(closer);
	vec_for_each(thread, &closer->threads)
		pthread_join(*thread, NULL);
	vec_free(&closer->threads);
	vec_free(&closer->waiting);
	pthread_cond_destroy(&closer->changed);
	pthread_mutex_destroy(&closer->lock);
	free(closer);
}
