// SPDX-License-Identifier: MIT
// The hard part is knowing where a stack ends, since every byte copied lengthens the pause. The
// main thread's ends at the address that the kernel remembers, another thread's at its thread
// pointer, and a goroutine's where its descriptor says. A blocked thread gives away no thread
// pointer, so the copy proceeds in growing pieces and watches for the control block that the
// pointer would name. The same watch finds a signal frame on an alternate stack, which leads to a
// second range.
#include "attach/ptrace/stack_copy.h"

#include <errno.h>

#include "base/cursor.h"

enum {
	FIRST_PIECE_BYTES = 16 << 10,
	// Segment selectors of user mode, from the kernel's asm/segment.h.
	USER_CS_64 = 0x33,
	USER_CS_32 = 0x23,
	USER_DS = 0x2b,
	SIGNAL_FRAME_BYTES = 1024, // enough for what an unwinder reads of one
	CONTROL_BLOCK_ALIGNMENT = 64,
	GO_LARGEST_STACK_BYTES = 1 << 30,
	GO_HEAP_HIGH_WORD = 0xc0,
	GO_GUESSED_STACK_BYTES = 64 << 10,
	GO_M_WORDS = 40, // m.curg lies among these, at a place that depends on the version
};

// The start of the Go runtime's `g`, unchanged since Go 1.4.
struct goroutine {
	uint64_t stack_low, stack_high;
	uint64_t guards_and_lists[4];
	uint64_t m;
	uint64_t saved_sp;
};

struct copier {
	struct stack_copy *copy;
	const struct layout *layout;
	const struct task_registers *registers;
	pid_t tid;
	size_t used_bytes;
};

void stack_copy_init(struct stack_copy *copy, size_t most_bytes)
{
	*copy = (struct stack_copy){ .room = xmalloc(most_bytes), .room_bytes = most_bytes };
}

void stack_copy_deinit(struct stack_copy *copy)
{
	free(TAKE(copy->room));
}

static uint64_t number_at(const struct stack_range *range, uint64_t avma, size_t size)
{
	struct cursor cursor = cursor_make(range->bytes, range->size);
	cursor_seek(&cursor, avma - range->start_avma);
	return cursor_uint(&cursor, size);
}

// glibc's tcbhead_t: a pointer to itself, the vector of thread-local blocks, and itself again.
static bool is_control_block(const struct stack_range *range, uint64_t avma, size_t word)
{
	if (avma % CONTROL_BLOCK_ALIGNMENT || number_at(range, avma, word) != avma)
		return false;
	uint64_t vector = number_at(range, avma + word, word);
	return vector && vector != avma && number_at(range, avma + 2 * word, word) == avma;
}

// If a ucontext_t that was put on an alternate stack lies here, the sp that it saved.
static uint64_t interrupted_sp_64(const struct stack_range *range, uint64_t avma)
{
	if (avma % 16 || number_at(range, avma + 184, 2) != USER_CS_64)
		return 0;
	uint64_t base = number_at(range, avma + 16, 8), size = number_at(range, avma + 32, 8);
	uint64_t sp = number_at(range, avma + 160, 8);
	bool plausible = number_at(range, avma, 8) < 8 && number_at(range, avma + 8, 8) == 0;
	return plausible && avma - base < size && sp - base >= size ? sp : 0;
}

// Likewise for i386's sigcontext. It may come without a ucontext_t, so any distant sp counts.
static uint64_t interrupted_sp_32(const struct stack_range *range, uint64_t avma)
{
	if (number_at(range, avma + 60, 2) != USER_CS_32 ||
	    number_at(range, avma + 72, 2) != USER_DS)
		return 0;
	uint64_t sp = number_at(range, avma + 28, 4);
	return sp == number_at(range, avma + 68, 4) && sp - avma > FIRST_PIECE_BYTES ? sp : 0;
}

static bool read_goroutine(const struct copier *copier, uint64_t avma, struct goroutine *g)
{
	return layout_find_data(copier->layout, avma) &&
	       task_read_memory(copier->tid, avma, g, sizeof(*g)) == sizeof(*g) &&
	       g->stack_high - g->stack_low <= GO_LARGEST_STACK_BYTES;
}

// Go keeps the running `g` just below the thread pointer, and its `m` begins with the `g` of the
// system stack. Returns the top of the stack that holds sp, or 0 if this is not Go. If another
// goroutine is waiting for this stack to return, gives its range too.
static uint64_t find_go_stacks(const struct copier *copier, struct address_range *suspended)
{
	uint64_t sp = copier->registers->values[X86_SP], running, m[GO_M_WORDS];
	struct goroutine g, other;
	// A blocked goroutine's `g` is out of reach, and the heap that its stack lies in is vast.
	if (!copier->registers->thread_pointer)
		return sp >> 32 == GO_HEAP_HIGH_WORD ? sp + GO_GUESSED_STACK_BYTES : 0;
	if (task_read_memory(copier->tid, copier->registers->thread_pointer - 8, &running, 8) !=
		    8 ||
	    !read_goroutine(copier, running, &g) ||
	    task_read_memory(copier->tid, g.m, m, sizeof(m)) != sizeof(m) ||
	    !read_goroutine(copier, m[0], &other) || other.m != g.m)
		return 0;
	bool on_own_stack = sp >= g.stack_low && sp < g.stack_high;
	if (on_own_stack && running != m[0])
		return g.stack_high;
	// m.gsignal comes before m.curg, and saves no sp.
	for (size_t i = 1; i < GO_M_WORDS; i++)
		if (m[i] != m[0] && read_goroutine(copier, m[i], &other) && other.m == g.m &&
		    other.saved_sp >= other.stack_low && other.saved_sp < other.stack_high)
			*suspended = (struct address_range){ other.saved_sp, other.stack_high };
	// With cgo, the system stack is a thread's own, and Go only estimates its bounds.
	return 0;
}

static struct address_range choose_bounds(const struct copier *copier, uint64_t sp, uint64_t top)
{
	const struct address_range *around = layout_find_data(copier->layout, sp);
	struct address_range bounds = {
		around ? around->start_avma : sp - sp % SNAPSHOT_PAGE_BYTES,
		around ? around->end_avma : UINT64_MAX,
	};
	if (sp - bounds.start_avma > SNAPSHOT_RED_ZONE_BYTES)
		bounds.start_avma = sp - SNAPSHOT_RED_ZONE_BYTES;
	// The outermost frame of a 32-bit program reads its argument count at start_stack.
	uint64_t tops[] = { top, copier->layout->start_stack_avma + 64,
			    copier->registers->thread_pointer };
	for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
		if (tops[i] > sp)
			bounds.end_avma = MIN(bounds.end_avma, tops[i]);
	return bounds;
}

// Looks through [*avma, end_avma) for the end of the stack, and cuts the range there.
static bool find_end(const struct copier *copier, struct stack_range *range, uint64_t *avma,
		     uint64_t end_avma, uint64_t *next_sp)
{
	bool narrow = copier->registers->arch == ARCH_I386;
	for (; *avma < end_avma; *avma += narrow ? 4 : 16) {
		uint64_t offset = *avma - range->start_avma;
		if (is_control_block(range, *avma, narrow ? 4 : 8)) {
			range->size = offset;
			return true;
		}
		uint64_t sp =
			narrow ? interrupted_sp_32(range, *avma) : interrupted_sp_64(range, *avma);
		// A frame may be a leftover in memory that was never overwritten, so the copy goes
		// on for as long as it is cheap.
		if (sp && !*next_sp && layout_find_data(copier->layout, sp))
			*next_sp = sp;
	}
	return false;
}

// Adds a range, and returns the sp of one that a signal frame in it leads to, or 0.
static uint64_t copy_range(struct copier *copier, struct address_range bounds)
{
	struct stack_copy *copy = copier->copy;
	uint8_t *bytes = copy->room + copier->used_bytes;
	struct stack_range range = { .start_avma = bounds.start_avma, .bytes = bytes };
	uint64_t wanted = bounds.end_avma - bounds.start_avma;
	size_t most = MIN(wanted, copy->room_bytes - copier->used_bytes);
	uint64_t next_sp = 0, searched = (bounds.start_avma + 15) / 16 * 16;
	bool ended = false;
	while (!ended && range.size < most) {
		size_t piece = MIN(most - range.size, MAX(range.size, (size_t)FIRST_PIECE_BYTES));
		size_t count = task_read_memory(copier->tid, range.start_avma + range.size,
						bytes + range.size, piece);
		range.size += count;
		// Unlike the kernel's own samplers, this read brings in untouched pages, so only a
		// guard page or the end of the mapping cuts it short.
		ended = count < piece || range.size == wanted;
		uint64_t end_avma =
			range.start_avma + range.size - (ended ? 0 : SIGNAL_FRAME_BYTES);
		ended |= find_end(copier, &range, &searched, end_avma, &next_sp);
	}
	copy->snapshot.hit_size_limit |= !ended;
	copy->snapshot.ranges[copy->snapshot.range_count++] = range;
	copier->used_bytes += range.size;
	return next_sp;
}

static bool is_copied(const struct snapshot *snapshot, uint64_t avma)
{
	for (unsigned i = 0; i < snapshot->range_count; i++)
		if (avma - snapshot->ranges[i].start_avma < snapshot->ranges[i].size)
			return true;
	return false;
}

void stack_copy_take(struct stack_copy *copy, const struct layout *layout, pid_t tid,
		     const struct task_registers *registers)
{
	struct snapshot *snapshot = &copy->snapshot;
	*snapshot =
		(struct snapshot){ .arch = registers->arch, .known_registers = registers->known };
	memcpy(snapshot->registers, registers->values, sizeof(snapshot->registers));
	struct copier copier = { copy, layout, registers, tid };
	struct address_range suspended = {};
	uint64_t top = find_go_stacks(&copier, &suspended);
	uint64_t next_sp =
		copy_range(&copier, choose_bounds(&copier, registers->values[X86_SP], top));
	if (next_sp && !is_copied(snapshot, next_sp))
		copy_range(&copier, choose_bounds(&copier, next_sp, 0));
	if (suspended.start_avma && !is_copied(snapshot, suspended.start_avma))
		copy_range(&copier, suspended);
}

int stack_copy_blocked(struct stack_copy *copy, struct layout *layout, pid_t tid,
		       const struct task_clock *clock, struct task_registers *registers)
{
	int result = task_read_blocked(layout->pid, tid, layout->arch, registers);
	if (result < 0)
		return result;
	if (!layout_explains(layout, tid, registers))
		layout_read(layout, tid);
	stack_copy_take(copy, layout, tid, registers);
	struct task_clock after;
	if (!task_read_clock(layout->pid, tid, &after))
		return -ESRCH;
	return after.slices == clock->slices ? 0 : -EAGAIN;
}

size_t snapshot_bytes(const struct snapshot *snapshot)
{
	size_t size = sizeof(*snapshot);
	for (unsigned i = 0; i < snapshot->range_count; i++)
		size += snapshot->ranges[i].size;
	return size;
}

struct snapshot *snapshot_duplicate(const struct snapshot *snapshot)
{
	struct snapshot *twin = xmalloc(snapshot_bytes(snapshot));
	*twin = *snapshot;
	uint8_t *bytes = (uint8_t *)(twin + 1);
	for (unsigned i = 0; i < snapshot->range_count; i++) {
		twin->ranges[i].bytes = bytes;
		bytes = mempcpy(bytes, snapshot->ranges[i].bytes, snapshot->ranges[i].size);
	}
	return twin;
}
