// SPDX-License-Identifier: MIT
// Works inside the C library, which for musl has no unwind information: `callbacks SECONDS`.
#include <stdlib.h>

#include "common.h"

FRAME static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

FRAME static void sorting(void)
{
	static int numbers[2000];
	for (int i = 0; i < 2000; i++)
		numbers[i] = rand() % 10000;
	qsort(numbers, 2000, sizeof(int), compare);
	NO_TAIL_CALL();
}

FRAME static void formatting(void)
{
	for (int i = 0; i < 500; i++) {
		char *text = malloc(64 + i);
		snprintf(text, 64, "%d %s %g", i, "text", i / 7.0);
		strtod(text, NULL);
		free(text);
	}
}

int main(int argc, char **argv)
{
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < strtod(argv[1], NULL)) {
		sorting();
		formatting();
	}
	return 0;
}
