// SPDX-License-Identifier: MIT
// The code that HotSpot makes for itself: stubs, adapters, and the ways into the VM and out of it.
#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "runtime/hotspot/step.h"

enum {
	MOST_INSTRUCTIONS = 320,
	MOST_WORDS_TO_CARRIER = 512,
	LONGEST_ROUTINE_BYTES = 16 << 10,
	FRAME_MAKING_BYTES = 4, // before the instruction that sets the frame pointer
	CALL_STUB_BYTES = 256,	// at most, on either side of its call
};

// Whether one routine has both addresses. Each that has a name starts by making a frame, and ends
// at a return that no branch has passed.
static bool is_same_routine(const struct java_step *step, uint64_t start_avma, uint64_t avma)
{
	struct code code;
	step_open_code(step, NULL, &code);
	struct instruction instruction;
	uint64_t reached_avma = 0;
	for (uint64_t at = start_avma; at <= avma + FRAME_MAKING_BYTES; at += instruction.length) {
		if (!code_decode(&code, at, &instruction) ||
		    (at > start_avma + FRAME_MAKING_BYTES && lookahead_makes_frame(&code, at)))
			return false;
		if (instruction.is_direct && instruction.flow != FLOW_CALL)
			reached_avma = MAX(reached_avma, instruction.target);
		if (instruction.flow == FLOW_RETURN && reached_avma <= at && at < avma)
			return false;
	}
	return true;
}

// Until JDK 25, the JVM publishes where the commonest routines start.
static const struct script_function *name_routine(const struct java_step *step,
						  const struct blob *blob)
{
	struct runtime_reader *reader = step->jvm->reader;
	const struct script_function **kept = reader_recall(reader, KEPT_PLACES, step->ip);
	if (kept)
		return *kept;
	const struct jvm_layout *layout = &step->jvm->layout;
	const struct named_stub *nearest = NULL;
	uint64_t start_avma = blob->code_avma - 1;
	for (const struct named_stub *stub = layout->stubs;
	     stub < layout->stubs + layout->stub_count; stub++) {
		uint64_t avma = jvm_word(step->jvm, stub->variable_avma);
		if (avma > start_avma && avma <= step->ip) {
			start_avma = avma;
			nearest = stub;
		}
	}
	const struct script_function *name = blob->name;
	uint64_t call_avma = step->jvm->call_stub_return_avma;
	if (step->ip - call_avma + CALL_STUB_BYTES < 2 * CALL_STUB_BYTES &&
	    is_same_routine(step, MIN(step->ip, call_avma), MAX(step->ip, call_avma))) {
		name = reader_function(reader, "call_stub", "", 0);
	} else if (nearest && step->ip - start_avma < LONGEST_ROUTINE_BYTES &&
		   is_same_routine(step, start_avma, step->ip)) {
		AUTO_FREE char *text = text_valid_utf8(nearest->name);
		name = reader_function(reader, text, "", 0);
	}
	kept = reader_keep(reader, KEPT_PLACES, step->ip, sizeof(const struct script_function *));
	return *kept = name;
}

// The frame pointer of a stub that has no frame would skip its caller. But then the return address
// is that of a method, and no stub that keeps a frame pointer is called as one.
static bool step_by_frame_pointer(struct java_step *step, const struct lookahead *ahead,
				  bool may_be_java)
{
	uint64_t ip, fp, caller_fp;
	if (!lookahead_register(ahead, REGISTER_FP, &fp) || fp < step->sp - SNAPSHOT_PAGE_BYTES ||
	    !lookahead_load(ahead, fp + JVM_WORD, &ip) || !lookahead_load(ahead, fp, &caller_fp))
		return false;
	enum return_kind kind = step_return_kind(step, ip);
	if (kind == RETURN_NOWHERE || (kind == RETURN_TO_JAVA && !may_be_java))
		return false;
	step_to(step, ip, fp + 2 * JVM_WORD, &caller_fp);
	return true;
}

// On the way to the interpreter, sp is moved to make room for the arguments.
static void undo_adapter(struct java_step *step, const struct lookahead *ahead)
{
	uint64_t *caller = step->result->caller.registers.values, sender_sp;
	if (!jvm_interprets_at(step->jvm, caller[REGISTER_IP]) &&
	    caller[REGISTER_IP] != step->jvm->call_stub_return_avma &&
	    lookahead_register(ahead, step->cpu->sender_sp_register, &sender_sp))
		caller[REGISTER_SP] = sender_sp;
}

// An exception's stub takes the return address off the stack, and jumps to the handler.
static bool step_to_thrower(struct java_step *step, const struct lookahead *ahead)
{
	uint64_t ip, sp, fp;
	if (!lookahead_register(ahead, REGISTER_SP, &sp))
		return false;
	sp -= step->walk->machine.arch->call_bytes;
	if (!lookahead_load(ahead, sp - JVM_WORD, &ip) ||
	    step_return_kind(step, ip) != RETURN_TO_JAVA)
		return false;
	bool has_fp = lookahead_register(ahead, REGISTER_FP, &fp);
	step_to(step, ip, sp, has_fp ? &fp : NULL);
	return true;
}

// A stub that jumps away may have left the return address of its own last call in the link
// register.
static bool may_exit(const struct java_step *step, const struct blob *blob,
		     const struct lookahead *ahead, enum lookahead_kind kind)
{
	uint64_t ip = ahead->path.registers[REGISTER_IP];
	bool is_stale = arch_has_link_register(step->walk->machine.arch) && ip >= blob->code_avma &&
			ip < blob->end_avma;
	return kind == AHEAD_RETURN || (lookahead_is_exit(kind) && !is_stale);
}

static bool look_for_caller(struct java_step *step, const struct blob *blob)
{
	struct code code;
	struct lookahead ahead;
	struct lookahead_event event;
	uint64_t sp;
	step_open_code(step, NULL, &code);
	step_look_ahead(step, &code, &ahead, blob->code_avma, blob->end_avma, MOST_INSTRUCTIONS);
	while (lookahead_next(&ahead, &event)) {
		if (may_exit(step, blob, &ahead, event.kind) &&
		    step_by_exit(step, &ahead, &event)) {
			if (blob->kind == BLOB_ADAPTER && event.kind == AHEAD_INDIRECT_JUMP)
				undo_adapter(step, &ahead);
			return true;
		}
		if (event.kind == AHEAD_INDIRECT_JUMP && blob->kind == BLOB_STUB &&
		    step_to_thrower(step, &ahead))
			return true;
		// A stub that has a size has it when it calls the VM.
		if (event.kind == AHEAD_CALL && blob->frame_bytes &&
		    lookahead_register(&ahead, REGISTER_SP, &sp) &&
		    step_over_frame(step, &ahead, sp + blob->frame_bytes))
			return true;
	}
	if (!ahead.has_ended && step_by_frame_pointer(step, &ahead, blob->frame_bytes))
		return true;
	step_look_ahead(step, &code, &ahead, blob->code_avma, blob->end_avma, 0);
	return step_by_frame_pointer(step, &ahead, blob->frame_bytes);
}

// Native code calls Java through this.
static bool step_call_stub(struct java_step *step)
{
	uint64_t fp = walk_register(step->walk, REGISTER_FP), ip, caller_fp;
	step_name(step, "call_stub");
	if (!walk_knows(step->walk, REGISTER_FP) || fp < step->sp)
		return false;
	if (!walk_read(step->walk, fp + JVM_WORD, &ip) || !walk_read(step->walk, fp, &caller_fp)) {
		step->result->end = stack_read_failure(step->walk->machine.snapshot, fp + JVM_WORD);
		return false;
	}
	step_to(step, ip & step->walk->machine.address_mask, fp + 2 * JVM_WORD, &caller_fp);
	return true;
}

// The method that a return address on the stack leads to, or NULL.
static const struct script_function *returns_to(const struct java_step *step, uint64_t slot_avma)
{
	uint64_t ip, fp, method_avma;
	if (!walk_read(step->walk, slot_avma, &ip) || !jvm_heap_at(step->jvm, ip))
		return NULL;
	if (!jvm_interprets_at(step->jvm, ip)) {
		const struct java_site *site = java_site_at(step->jvm, ip);
		return site ? site->scopes[0].function : NULL;
	}
	if (!walk_read(step->walk, slot_avma - JVM_WORD, &fp) || fp < slot_avma ||
	    !walk_read(step->walk, fp + step->cpu->method_at, &method_avma))
		return NULL;
	const struct java_method *method = java_method_at(step->jvm, method_avma, false);
	return method ? method->function : NULL;
}

// The older frames of a virtual thread are in the heap, where the collector moves them. Those of
// the thread that carries it are a little further up.
static bool step_to_carrier(struct java_step *step)
{
	reader_add_function(step->jvm->reader, NULL, 0);
	for (uint64_t i = 0, slot_avma = step->sp; i < MOST_WORDS_TO_CARRIER;
	     i++, slot_avma += JVM_WORD) {
		const struct script_function *function = returns_to(step, slot_avma);
		if (function && text_equal(function->name, "jdk.internal.vm.Continuation.run"))
			return step_over_frame(step, NULL, slot_avma + JVM_WORD);
	}
	return false;
}

bool step_stub(struct java_step *step, const struct blob *blob)
{
	if (step->ip == step->jvm->call_stub_return_avma)
		return step_call_stub(step);
	if (blob->kind == BLOB_CONTINUATION)
		return step_to_carrier(step);
	reader_name_code(step->jvm->reader,
			 blob->kind == BLOB_ROUTINES ? name_routine(step, blob) : blob->name);
	return (step->is_call && blob->frame_bytes &&
		step_over_frame(step, NULL, step->sp + blob->frame_bytes)) ||
	       look_for_caller(step, blob);
}
