// SPDX-License-Identifier: MIT
// Copies the registers and the stack. A thread's own stack is copied directly, once each of its
// pages is known to be there. Where any other ends, such as a coroutine's, is unknown, so the
// kernel copies that.
#include <errno.h>
#include <sys/auxv.h>
#include <sys/uio.h>

#include "memory/preload/library/library.h"

enum {
	DEEPEST_OWN_BYTES = 8 << 20,
	FOREIGN_STACK_BYTES = 64 << 10,
	KERNEL_SIGNAL_SET_BYTES = 8,
};

static uint64_t main_thread_pointer, main_top_avma;
static _Atomic bool may_lack_guards;

void stack_start(void)
{
	main_thread_pointer = inside_thread_pointer();
	// The kernel puts these bytes between the outermost frame and the arguments' text.
	main_top_avma = getauxval(AT_RANDOM);
}

void stack_distrust_threads(void)
{
	may_lack_guards = true;
}

size_t read_safely(void *bytes, uint64_t avma, size_t size)
{
	struct iovec to = { bytes, size }, from = { (void *)avma, size };
	long count = SYSCALL(process_vm_readv, this_thread.tid, (long)&to, 1, (long)&from, 1);
	return count > 0 ? count : 0;
}

// The kernel reads the set before it refuses the operation, and every sandbox allows this call.
static bool is_readable(uint64_t avma)
{
	return SYSCALL(rt_sigprocmask, -1, avma, 0, KERNEL_SIGNAL_SET_BYTES) == -EINVAL;
}

// A guard page or a gap lies under a stack.
static bool is_on_own_stack(uint64_t sp, uint64_t top_avma)
{
	if (top_avma - sp > DEEPEST_OWN_BYTES || sp < this_thread.foreign_avma)
		return false;
	uint64_t low_avma = sp - sp % SNAPSHOT_PAGE_BYTES;
	uint64_t known_avma = this_thread.stack_low_avma ?: top_avma;
	for (uint64_t avma = low_avma; avma < known_avma; avma += SNAPSHOT_PAGE_BYTES)
		if (!is_readable(avma)) {
			this_thread.foreign_avma = avma;
			return false;
		}
	this_thread.stack_low_avma = MIN(low_avma, known_avma);
	return true;
}

static void add_foreign(struct page_chain *chain, uint64_t avma, uint64_t end_avma)
{
	while (avma < end_avma) {
		size_t size = end_avma - avma;
		void *room = chain_room(chain, &size);
		size_t count = room ? read_safely(room, avma, size) : 0;
		chain->bytes += count;
		avma += count;
		if (count < size)
			return;
	}
}

// This frame must outlast the copy, since the registers are its own.
__attribute__((noinline)) void stack_add(struct page_chain *chain)
{
	size_t size = sizeof(struct pool_stack);
	struct pool_stack *head = chain_room(chain, &size);
	if (!head)
		return;
	chain->bytes += size;
	scripts_add(chain);
	head->script_bytes = chain->bytes - size;
	uint64_t registers[NATIVE_REGISTERS] = {};
	head->known_registers = inside_read_registers(registers);
	inside_copy(head->registers, registers, sizeof(registers));

	uint64_t sp = registers[REGISTER_SP], top_avma = inside_thread_pointer();
	bool is_main = top_avma == main_thread_pointer;
	if (is_main)
		top_avma = main_top_avma;
	bool is_own = is_on_own_stack(sp, top_avma);
	size = MIN(is_own ? top_avma - sp : FOREIGN_STACK_BYTES, settings.stack_bytes);
	// Without a guard, a coroutine's stack and its neighbours, which may go, pass for its own.
	if (is_own && (is_main || !may_lack_guards))
		chain_add(chain, (void *)sp, size);
	else
		add_foreign(chain, sp, sp + size);
	head->hit_size_limit = size == settings.stack_bytes;
}
