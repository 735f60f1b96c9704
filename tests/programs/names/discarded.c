// SPDX-License-Identifier: MIT
// A large function that --gc-sections drops. Its debug data stays, at address 0, and so reaches
// over the real code of a position-independent program.
void never_called(void)
{
	__asm__ volatile(".skip 0x1100, 0x90");
	__asm__ volatile(".skip 0x100, 0x90");
	__asm__ volatile(".skip 0x100, 0x90");
	__asm__ volatile(".skip 0x4000, 0x90");
}
