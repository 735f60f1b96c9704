// SPDX-License-Identifier: MIT
// Just enough of an x86 decoder to step over instructions and follow control flow.
#pragma once

#include "base/snapshot.h"

enum x86_flow {
	X86_FLOW_NEXT,
	X86_FLOW_CALL,
	X86_FLOW_JUMP,
	X86_FLOW_BRANCH, // conditional
	X86_FLOW_RETURN,
	X86_FLOW_TRAP, // ud2, hlt, int3
};

struct x86_instruction {
	uint8_t length;
	enum x86_flow flow;
	bool is_direct; // a call, jump or branch to `target`
	uint64_t target;
	uint8_t map; // 0 for one-byte opcodes; 1, 2, 3 after 0F, 0F 38, 0F 3A
	uint8_t opcode;
	uint8_t rex;
	bool is_vector; // VEX or EVEX
	bool has_modrm;
	uint8_t modrm;
	uint8_t sib;
	int64_t displacement;
	int64_t immediate;
};

enum {
	X86_LONGEST_INSTRUCTION = 15
};

// Returns false if the bytes at `address` are no whole, valid instruction.
bool x86_decode(enum arch arch, const uint8_t *bytes, size_t size, uint64_t address,
		struct x86_instruction *instruction);
