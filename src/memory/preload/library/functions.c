// SPDX-License-Identifier: MIT
// The functions that the library stands in for. Each calls the next definition.
//
// One may be built on another, as libstdc++'s operator new is on malloc. The outer one sees that
// the countdown has moved, and leaves the block to the inner. So there is no state for an exception
// or a longjmp to undo.
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "memory/preload/library/library.h"

#define EXPORTED __attribute__((visibility("default")))

// Each row has a name, what serves if nothing else defines it, parameters, and arguments.
// clang-format off
#define ALLOCATING(ROW)                                                                            \
	ROW(aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))               \
	ROW(memalign, NULL, (size_t alignment, size_t size), (alignment, size))                    \
	ROW(valloc, NULL, (size_t size), (size))                                                   \
	ROW(pvalloc, NULL, (size_t size), (size))                                                  \
	NEW_FORMS(ROW, _Znwm)                                                                      \
	NEW_FORMS(ROW, _Znam)
#define NEW_FORMS(ROW, new)                                                                        \
	ROW(new, plain_new, (size_t size), (size))                                                 \
	ROW(new##RKSt9nothrow_t, plain_new, (size_t size, void *tag), (size, tag))                 \
	ROW(new##St11align_val_t, aligned_new, (size_t size, size_t to), (size, to))               \
	ROW(new##St11align_val_tRKSt9nothrow_t, aligned_new, (size_t size, size_t to, void *tag),  \
	    (size, to, tag))

#define FREEING(ROW)                                                                               \
	ROW(free, NULL, (void *block), (block))                                                    \
	ROW(free_sized, plain_delete, (void *block, size_t size), (block, size))                   \
	ROW(free_aligned_sized, plain_delete, (void *block, size_t to, size_t size),               \
	    (block, to, size))                                                                     \
	ROW(sdallocx, plain_delete, (void *block, size_t size, int flags), (block, size, flags))   \
	DELETE_FORMS(ROW, _ZdlPv)                                                                  \
	DELETE_FORMS(ROW, _ZdaPv)
#define DELETE_FORMS(ROW, delete)                                                                  \
	ROW(delete, plain_delete, (void *block), (block))                                          \
	ROW(delete##m, plain_delete, (void *block, size_t size), (block, size))                    \
	ROW(delete##RKSt9nothrow_t, plain_delete, (void *block, void *tag), (block, tag))          \
	ROW(delete##St11align_val_t, plain_delete, (void *block, size_t to), (block, to))          \
	ROW(delete##mSt11align_val_t, plain_delete, (void *block, size_t size, size_t to),         \
	    (block, size, to))                                                                     \
	ROW(delete##St11align_val_tRKSt9nothrow_t, plain_delete,                                   \
	    (void *block, size_t to, void *tag), (block, to, tag))

#define ALL_FUNCTIONS(ROW)                                                                         \
	ROW(malloc, NULL) ROW(calloc, NULL) ROW(realloc, NULL) ROW(reallocarray, NULL)             \
	ROW(posix_memalign, NULL) ROW(strdup, NULL) ROW(strndup, NULL)                             \
	ROW(prctl, NULL) ROW(syscall, NULL) ROW(pthread_attr_setguardsize, NULL) \
	ROW(pthread_attr_setstack, NULL) ALLOCATING(ROW) FREEING(ROW)
// clang-format on

EXPORTED void *malloc(size_t size);
EXPORTED void *calloc(size_t items, size_t size);
EXPORTED void *realloc(void *old, size_t size);
EXPORTED void *reallocarray(void *old, size_t items, size_t size);
EXPORTED int posix_memalign(void **result, size_t alignment, size_t size);
EXPORTED char *strdup(const char *text);
EXPORTED char *strndup(const char *text, size_t most);
// Both are variadic, and take their arguments as these do.
EXPORTED int prctl(int option, long a, long b, long c, long d);
EXPORTED long syscall(long number, long a, long b, long c, long d, long e, long f);
EXPORTED int pthread_attr_setguardsize(void *attributes, size_t size);
EXPORTED int pthread_attr_setstack(void *attributes, void *stack, size_t size);
EXPORTED const char *__asan_default_options(void);

#define DECLARE_ALLOCATING(name, substitute, parameters, ...) EXPORTED void *name parameters;
#define DECLARE_FREEING(name, substitute, parameters, ...) EXPORTED void name parameters;
ALLOCATING(DECLARE_ALLOCATING)
FREEING(DECLARE_FREEING)

#define NUMBER(name, ...) NEXT_##name,
enum {
	ALL_FUNCTIONS(NUMBER) FUNCTION_COUNT
};

static void *next[FUNCTION_COUNT];

static void *plain_new(size_t size)
{
	return malloc(size);
}

static void *aligned_new(size_t size, size_t alignment)
{
	return memalign(alignment, size);
}

static void plain_delete(void *block)
{
	free(block);
}

// A C program may yet load C++ code, which must then get its own operators, as it would have. Only
// a weak reference can have been bound to one that is withdrawn.
static void find_next(unsigned function, const char *name, void *substitute)
{
	next[function] = symbols_find(name, true);
	if (next[function])
		return;
	next[function] = substitute;
	symbols_withdraw(name);
}

// The first call comes before there is a second thread, since making one allocates.
static __attribute__((noinline, cold)) void *find_all(unsigned wanted)
{
#define FIND(name, substitute, ...) find_next(NEXT_##name, #name, substitute);
	if (!next[FUNCTION_COUNT - 1]) {
		ALL_FUNCTIONS(FIND)
	}
	return next[wanted];
}

#define NEXT(name)                                                                                 \
	((__typeof__(&name))(LIKELY(next[NEXT_##name]) ? next[NEXT_##name] : find_all(NEXT_##name)))

static __attribute__((constructor)) void start(void)
{
	find_all(0);
	sampler_start();
}

// AddressSanitizer would end a program in which it is not the first library.
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

// A seccomp filter may kill for any system call, so the library retires before one is set. With no
// program, the caller only asks what the kernel can do.
int prctl(int option, long a, long b, long c, long d)
{
	if (option == PR_SET_SECCOMP && ((int)a == SECCOMP_MODE_STRICT || b))
		sampler_retire();
	return NEXT(prctl)(option, a, b, c, d);
}

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if ((number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_STRICT && !(int)b) ||
	    (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_FILTER && c) ||
	    (number == SYS_prctl && (int)a == PR_SET_SECCOMP))
		sampler_retire();
	return NEXT(syscall)(number, a, b, c, d, e, f);
}

int pthread_attr_setguardsize(void *attributes, size_t size)
{
	if (size == 0)
		stack_distrust_threads();
	return NEXT(pthread_attr_setguardsize)(attributes, size);
}

int pthread_attr_setstack(void *attributes, void *stack, size_t size)
{
	stack_distrust_threads();
	return NEXT(pthread_attr_setstack)(attributes, stack, size);
}

struct countdown_mark {
	size_t countdown, draws;
};

static inline struct countdown_mark mark(void)
{
	return (struct countdown_mark){ this_thread.countdown, this_thread.draws };
}

static inline bool is_counted(struct countdown_mark before)
{
	return this_thread.countdown != before.countdown || this_thread.draws != before.draws;
}

static inline void *count(struct countdown_mark before, void *block, size_t size)
{
	if (!block || is_counted(before))
		return block;
	if (LIKELY(size < before.countdown))
		this_thread.countdown -= size + 1;
	else
		sampler_take(block, size);
	return block;
}

static __attribute__((noinline)) void *sampled_malloc(size_t size)
{
	struct countdown_mark before = mark();
	return count(before, NEXT(malloc)(size), size);
}

// A thread's first call takes the long way, so the next malloc is known by then.
void *malloc(size_t size)
{
	if (!LIKELY(size < this_thread.countdown))
		return sampled_malloc(size);
	this_thread.countdown -= size + 1;
	return ((__typeof__(&malloc))next[NEXT_malloc])(size);
}

#define DEFINE_ALLOCATING(name, substitute, parameters, arguments)                                 \
	void *name parameters                                                                      \
	{                                                                                          \
		struct countdown_mark before = mark();                                             \
		return count(before, NEXT(name) arguments, size);                                  \
	}
ALLOCATING(DEFINE_ALLOCATING)

// The block is forgotten first, since another thread may get its address at once.
#define DEFINE_FREEING(name, substitute, parameters, arguments)                                    \
	static __attribute__((noinline)) void slow_##name parameters                               \
	{                                                                                          \
		sampler_forget(block, CELL_FREED);                                                 \
		NEXT(name) arguments;                                                              \
	}                                                                                          \
	void name parameters                                                                       \
	{                                                                                          \
		if (may_be_sampled(block) || !LIKELY(next[NEXT_##name]))                           \
			slow_##name arguments;                                                     \
		else                                                                               \
			NEXT(name) arguments;                                                      \
	}
FREEING(DEFINE_FREEING)

void *calloc(size_t items, size_t size)
{
	struct countdown_mark before = mark();
	return count(before, NEXT(calloc)(items, size), items * size);
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
	struct countdown_mark before = mark();
	int failure = NEXT(posix_memalign)(result, alignment, size);
	if (!failure)
		count(before, *result, size);
	return failure;
}

void *realloc(void *old, size_t size)
{
	struct countdown_mark before = mark();
	bool was_sampled = may_be_sampled(old) && sampler_forget(old, CELL_GIVEN_UP);
	void *block = NEXT(realloc)(old, size);
	if (was_sampled && !block && size)
		sampler_keep(old);
	return count(before, block, size);
}

void *reallocarray(void *old, size_t items, size_t size)
{
	struct countdown_mark before = mark();
	bool was_sampled = may_be_sampled(old) && sampler_forget(old, CELL_GIVEN_UP);
	void *block = NEXT(reallocarray)(old, items, size);
	if (was_sampled && !block && items && size)
		sampler_keep(old);
	return count(before, block, items * size);
}

// mimalloc has its own, which do not call malloc.
static inline char *count_text(struct countdown_mark before, char *copy)
{
	if (!copy || is_counted(before))
		return copy;
	return count(before, copy, __builtin_strlen(copy) + 1);
}

char *strdup(const char *text)
{
	struct countdown_mark before = mark();
	return count_text(before, NEXT(strdup)(text));
}

char *strndup(const char *text, size_t most)
{
	struct countdown_mark before = mark();
	return count_text(before, NEXT(strndup)(text, most));
}
