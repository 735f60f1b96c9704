// SPDX-License-Identifier: MIT
// With "faults", touches 2,000 fresh pages. Otherwise spends its time in the kernel, reading zeros.
#include <fcntl.h>
#include <sys/mman.h>

#include "common.h"

enum {
	PAGES = 2000,
	PAGE_BYTES = 4096
};

FRAME static void touch_pages(volatile char *memory)
{
	for (size_t page = 0; page < PAGES; page++)
		memory[page * PAGE_BYTES] = 1;
}

FRAME static int read_zeros(char *memory)
{
	int fd = open("/dev/zero", O_RDONLY);
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.4)
		if (read(fd, memory, 1 << 20) < 0)
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	size_t size = (size_t)PAGES * PAGE_BYTES;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, size, MADV_NOHUGEPAGE);
	int status = 0;
	if (argc > 1)
		touch_pages(memory);
	else
		status = read_zeros(memory);
	NO_TAIL_CALL();
	return status;
}
