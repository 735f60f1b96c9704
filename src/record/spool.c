// SPDX-License-Identifier: MIT
#include "record/spool.h"

#include <errno.h>

#include "base/file.h"
#include "base/thread.h"

struct spool {
	int fd;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buffer queued;
	bool closing;
	struct spool_status status;
};

// Called and returns with the lock held.
static void write_queued(struct spool *spool)
{
	SCOPED(buffer_deinit) struct buffer bytes = spool->queued;
	spool->queued = (struct buffer){};
	int failure = spool->status.os_errno;
	pthread_mutex_unlock(&spool->lock);
	if (!failure)
		failure = -file_write_all(spool->fd, bytes.data, bytes.size);
	pthread_mutex_lock(&spool->lock);
	spool->status.os_errno = failure;
	spool->status.waiting_bytes -= bytes.size;
	spool->status.written_bytes += failure ? 0 : bytes.size;
	pthread_cond_broadcast(&spool->changed);
}

static void *run_writer(void *argument)
{
	struct spool *spool = argument;
	pthread_mutex_lock(&spool->lock);
	while (spool->queued.size || !spool->closing) {
		if (spool->queued.size)
			write_queued(spool);
		else
			pthread_cond_wait(&spool->changed, &spool->lock);
	}
	pthread_mutex_unlock(&spool->lock);
	// A network filesystem may report a failed write only now.
	int failure = close(spool->fd) < 0 ? errno : 0;
	pthread_mutex_lock(&spool->lock);
	if (!spool->status.os_errno)
		spool->status.os_errno = failure;
	spool->status.closed = true;
	pthread_cond_broadcast(&spool->changed);
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct error *spool_create(int fd, struct spool **spool)
{
	AUTO_FREE struct spool *created = xmalloc(sizeof(*created));
	*created = (struct spool){ .fd = fd,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	struct error *error = thread_start("cprof-write", run_writer, created, &created->thread);
	if (error)
		close(fd);
	else
		*spool = TAKE(created);
	return error;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	spool_close(spool);
	pthread_join(spool->thread, NULL);
	buffer_deinit(&spool->queued);
	free(spool);
}

void spool_add(struct spool *spool, const struct buffer *bytes)
{
	pthread_mutex_lock(&spool->lock);
	buffer_add(&spool->queued, bytes->data, bytes->size);
	spool->status.waiting_bytes += bytes->size;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_broadcast(&spool->changed);
}

void spool_close(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	spool->closing = true;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_broadcast(&spool->changed);
}

void spool_wait(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (spool->closing ? !spool->status.closed : spool->status.waiting_bytes > 0)
		pthread_cond_wait(&spool->changed, &spool->lock);
	pthread_mutex_unlock(&spool->lock);
}

struct spool_status spool_status(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	struct spool_status status = spool->status;
	pthread_mutex_unlock(&spool->lock);
	return status;
}
