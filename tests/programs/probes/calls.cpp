// SPDX-License-Identifier: MIT
// Functions and USDT probes with known arguments, results and lengths. With "wait", waits first.
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <ucontext.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "common.h"

static volatile long sink;
long level = 4096;

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short name
SEMAPHORE(shop_sale_semaphore);
SEMAPHORE(shop_stock__level_semaphore);

extern "C" {

FRAME int weigh(long grams, int change, long, long, long, long, long seventh)
{
	sink = grams + seventh;
	return change;
}

FRAME void nap(void)
{
	usleep(20000);
	NO_TAIL_CALL();
}

FRAME long by_jump(const char *digits)
{
	return strtol(digits, nullptr, 10);
}

FRAME int count_down(int depth)
{
	int below = depth ? count_down(depth - 1) : 0;
	NO_TAIL_CALL();
	return below + 1;
}

// Its loop begins at its first instruction.
FRAME int spin(volatile int *turns)
{
	while (--*turns > 0)
		continue;
	return *turns;
}

FRAME int may_throw(int number)
{
	if (number % 2)
		throw std::runtime_error("odd");
	return 7;
}

static ucontext_t outside, inside;

FRAME int switches(void)
{
	swapcontext(&inside, &outside);
	return 9;
}

FRAME int resumes(void)
{
	swapcontext(&outside, &inside);
	return 3;
}

FRAME void coroutine(void)
{
	for (;;)
		sink = switches();
}

FRAME void copies(void)
{
	static char from[3000], to[3000];
	volatile size_t size = sizeof(from);
	for (int i = 0; i < 10; i++) {
		memcpy(to, from, size);
		sink = static_cast<char *>(mempcpy(to, from, size)) - to;
		sink = strstr(to, from + size / 2) - to;
	}
}

FRAME void sells(void)
{
	for (int i = 0; i < 10; i++) {
		if (shop_sale_semaphore)
			STAP_PROBE3(shop, sale, i, -5, static_cast<short>(-sink));
		STAP_PROBE1(shop, stock__level, level);
	}
}
}

namespace shop
{
struct till {
	FRAME int add(int cents)
	{
		return cents;
	}
	FRAME int add(const char *)
	{
		return 0;
	}
};

template <typename type> FRAME type twice(type value)
{
	return value + value;
}
} // namespace shop

static void use_coroutine()
{
	static char stack[1 << 16];
	getcontext(&inside);
	inside.uc_stack = { stack, 0, sizeof(stack) };
	makecontext(&inside, coroutine, 0);
	for (int i = 0; i < 5; i++)
		sink = resumes();
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		copies();
		say_ready();
		wait_for_go();
	}
	shop::till till;
	for (int i = 0; i < 10; i++) {
		volatile int turns = 5;
		sink = weigh(1000, -3, 0, 0, 0, 0, 64) + by_jump("300") + spin(&turns);
		sink = till.add(i) + till.add("") + shop::twice(i) + shop::twice(1L);
		try {
			sink = may_throw(i);
		} catch (const std::runtime_error &) {
			sink = 0;
		}
	}
	nap();
	nap();
	sink = count_down(99);
	use_coroutine();
	copies();
	sink = 300;
	sells();
	return 0;
}
