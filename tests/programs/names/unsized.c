// SPDX-License-Identifier: MIT
// Assembly in which one symbol has a size and is followed by code without a name, and one has none.
__asm__(".text\n"
	".globl sized, unsized, after\n"
	".type sized, @function\n"
	"sized: nop; ret\n"
	".size sized, . - sized\n"
	"nop; nop; ret\n"
	"unsized: nop; nop; ret\n"
	".type after, @function\n"
	"after: ret\n"
	".size after, . - after\n");

int main(void)
{
	return 0;
}
