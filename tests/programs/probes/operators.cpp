// SPDX-License-Identifier: MIT
// Each form of new and delete, and one that throws. With -DOWN_NEW, they are the program's own.
#include <cstdint>
#include <cstdlib>
#include <new>

#include "common.h"

#ifdef OWN_NEW
FRAME static void *with_header(size_t size)
{
	char *start = static_cast<char *>(malloc(size + 16));
	return start ? start + 16 : nullptr;
}

FRAME void *operator new(size_t size)
{
	if (void *block = with_header(size))
		return block;
	throw std::bad_alloc();
}

FRAME void operator delete(void *block) noexcept
{
	free(block ? static_cast<char *>(block) - 16 : nullptr);
}

FRAME void operator delete(void *block, size_t) noexcept
{
	operator delete(block);
}
#endif

struct plain {
	char bytes[48];
};

struct alignas(128) aligned {
	char bytes[256];
};

template <typename type> type *volatile held;
static volatile size_t too_much = SIZE_MAX / 2 + 4096;

// Each function makes 10 blocks, and keeps one.
#define SITE(name, type, make, destroy)                                                            \
	extern "C" FRAME void name()                                                               \
	{                                                                                          \
		for (int i = 0; i < 10; i++) {                                                     \
			held<type> = make;                                                         \
			if (i > 0)                                                                 \
				destroy held<type>;                                                \
		}                                                                                  \
		NO_TAIL_CALL();                                                                    \
	}

SITE(by_new, plain, new plain, delete)
SITE(by_array, char, new char[100], delete[])
SITE(by_nothrow, plain, new (std::nothrow) plain, delete)
SITE(by_aligned, aligned, new aligned, delete)
SITE(by_large, char, new char[100000], delete[])

extern "C" FRAME bool by_throwing()
{
	try {
		held<void> = operator new(too_much);
		return false;
	} catch (const std::bad_alloc &) {
		return true;
	}
}

int main()
{
	bool caught = by_throwing();
	by_new();
	by_array();
	by_nothrow();
	by_aligned();
	by_large();
	return caught ? 0 : 1;
}
