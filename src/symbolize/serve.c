// SPDX-License-Identifier: MIT
#include "symbolize/serve.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "symbolize/kernel.h"
#include "symbolize/protocol.h"
#include "symbolize/reader.h"

#ifdef __has_feature
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif

#define MOST_MEMORY_BYTES (UINT64_C(8) << 30)

enum {
	MOST_READERS = 128,
	DESCRIPTORS_PER_READER = 8,
	// Beyond this, the debug data of modules other than the one in hand is let go.
	MOST_IDLE_BYTES = 512 << 20,
};

struct open_subject {
	uint32_t id;
	struct reader *reader;
};

struct server {
	bool reads_lines;
	struct finder *finder;
	VEC(struct open_subject) subjects; // the most recently used last
	struct kernel_names *kernel;
};

static void close_stray_descriptors(void)
{
	if (syscall(SYS_close_range, HELPER_REPLY_FD + 1, ~0u, 0) < 0)
		for (int fd = HELPER_REPLY_FD + 1; fd < FD_SETSIZE; fd++)
			close(fd);
	// cprof reports a helper's death in its own words.
	bool keeps_stderr = IS_SANITIZED || getenv("CPROF_DEBUG");
	int null = open("/dev/null", O_RDWR);
	for (int fd = 0; null >= 0 && fd <= (keeps_stderr ? STDOUT_FILENO : STDERR_FILENO); fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
}

// The helper must never be why the machine runs out of memory, and goes first if it does.
static void confine(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "cprof-names");
	close_stray_descriptors();
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY);
	if (file_write_all(score, "1000", 4) < 0)
		log_debug("cannot raise the helper's OOM score");
	// A sanitizer's shadow memory would count against the cap.
	struct rlimit limit;
	if (IS_SANITIZED || getrlimit(RLIMIT_DATA, &limit) < 0)
		return;
	uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	limit.rlim_cur = MIN(limit.rlim_cur, MIN(machine_bytes / 2, MOST_MEMORY_BYTES));
	setrlimit(RLIMIT_DATA, &limit);
}

static struct reader *take_reader(struct server *server, uint32_t id)
{
	vec_for_each(subject, &server->subjects) {
		if (subject->id != id)
			continue;
		struct reader *reader = subject->reader;
		memmove(subject, subject + 1,
			(vec_last(&server->subjects) - subject) * sizeof(*subject));
		server->subjects.count--;
		return reader;
	}
	return NULL;
}

static void trim_readers(struct server *server)
{
	uint64_t bytes = 0;
	vec_for_each(subject, &server->subjects)
		bytes += reader_debug_bytes(subject->reader);
	size_t most = MIN(MOST_READERS, getdtablesize() / DESCRIPTORS_PER_READER);
	while (server->subjects.count > 0 &&
	       (server->subjects.count >= most || bytes > MOST_IDLE_BYTES)) {
		struct reader *oldest = take_reader(server, server->subjects.items[0].id);
		bytes -= reader_debug_bytes(oldest);
		reader_destroy(oldest);
	}
}

static void answer_for_module(struct server *server, const struct subject *subject,
			      struct cursor *questions, struct buffer *reply)
{
	struct reader *reader = take_reader(server, subject->id);
	if (!reader) {
		trim_readers(server);
		reader = reader_create(server->finder, &subject->build, subject->fd,
				       server->reads_lines);
	}
	vec_push(&server->subjects, (struct open_subject){ subject->id, reader });
	SCOPED(buffer_deinit) struct buffer answers = {};
	AUTO_VEC struct named_frames frames = {};
	while (cursor_left(questions)) {
		struct question question = decode_question(questions);
		if (question.kind == QUESTION_CODE) {
			enum code_role role = reader_name(reader, question.address, &frames);
			encode_code(&answers, role, &frames);
			continue;
		}
		struct call_target target = question.kind == QUESTION_CALL
						    ? reader_call_target(reader, question.address)
						    : reader_export(reader, question.symbol);
		encode_target(&answers, &target);
	}
	struct source_status status = reader_status(reader);
	encode_status(reply, &status);
	buffer_add(reply, answers.data, answers.size);
}

static void answer_for_kernel(struct server *server, struct cursor *questions, struct buffer *reply)
{
	server->kernel = server->kernel ?: kernel_names_create();
	SCOPED(buffer_deinit) struct buffer answers = {};
	while (cursor_left(questions)) {
		struct named_frame frame = { .file = "" };
		uint64_t address = decode_question(questions).address;
		bool is_named = kernel_names_find(server->kernel, address, &frame.function);
		encode_code(&answers, CODE_FUNCTION, &(struct named_frames){ &frame, is_named });
	}
	struct source_status status = kernel_names_status(server->kernel);
	encode_status(reply, &status);
	buffer_add(reply, answers.data, answers.size);
}

static bool serve_one(struct server *server, struct buffer *packet)
{
	AUTO_CLOSE int fd = -1;
	AUTO_CLOSE int root_fd = -1;
	if (!receive_request(HELPER_REQUEST_FD, packet, &fd, &root_fd))
		return false;
	struct cursor request = cursor_make(packet->data, packet->size);
	struct subject subject = decode_subject(&request);
	subject.fd = fd;
	subject.build.root_fd = root_fd;
	if (subject.kind == SUBJECT_FORGOTTEN) {
		reader_destroy(take_reader(server, subject.id));
		return true;
	}
	SCOPED(buffer_deinit) struct buffer reply = {};
	buffer_add_u32(&reply, 0);
	if (subject.kind == SUBJECT_KERNEL)
		answer_for_kernel(server, &request, &reply);
	else
		answer_for_module(server, &subject, &request, &reply);
	uint32_t size = reply.size - sizeof(size);
	memcpy(reply.data, &size, sizeof(size));
	return file_write_all(HELPER_REPLY_FD, reply.data, reply.size) == 0;
}

int serve_as_helper(int argc, char **argv)
{
	int type;
	if (argc < 2 || getsockopt(HELPER_REQUEST_FD, SOL_SOCKET, SO_TYPE, &type,
				   &(socklen_t){ sizeof(type) }) < 0) {
		log_error(error_new("'%s' is for cprof's own use", argv[0]));
		return EXIT_FAILURE;
	}
	confine();
	struct debug_search search = {
		.dirs = (const char *const *)argv + 2,
		.dir_count = argc - 2,
		.debuginfod = text_equal(argv[1], HELPER_MODE_DOWNLOAD),
	};
	struct server server = {
		.reads_lines = !text_equal(argv[1], HELPER_MODE_SYMBOLS),
		.finder = finder_create(&search),
	};
	SCOPED(buffer_deinit) struct buffer packet = {};
	while (serve_one(&server, &packet))
		;
	vec_for_each(subject, &server.subjects)
		reader_destroy(subject->reader);
	vec_free(&server.subjects);
	kernel_names_destroy(server.kernel);
	finder_destroy(server.finder);
	return EXIT_SUCCESS;
}
