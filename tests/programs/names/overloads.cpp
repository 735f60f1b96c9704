// SPDX-License-Identifier: MIT
// Each function is sampled in its own body, inlined, or both.
#include "common.h"

#define INLINED inline __attribute__((always_inline))

namespace shapes
{
FRAME void draw(int)
{
	BURN(0.03);
}

FRAME void draw(const char *)
{
	BURN(0.03);
}

template <typename T> FRAME T twice(T value)
{
	BURN(0.03);
	return value + value;
}

struct Box {
	INLINED void fill(long) const
	{
		BURN(0.03);
	}
};

namespace
{
struct Hidden {
	INLINED void only_inlined(const Box &, unsigned long) const
	{
		BURN(0.03);
	}
};
} // namespace

static INLINED void both_ways(double)
{
	BURN(0.03);
}
} // namespace shapes

static void (*volatile body)(double) = shapes::both_ways;

int main()
{
	shapes::draw(1);
	shapes::draw("text");
	shapes::twice(1.5);
	shapes::Box box;
	box.fill(1);
	shapes::Hidden().only_inlined(box, 1);
	shapes::both_ways(1);
	body(1);
	auto one = [](int) __attribute__((always_inline))
	{
		BURN(0.03);
	};
	auto other = [](int) __attribute__((always_inline))
	{
		BURN(0.03);
	};
	one(1);
	other(1);
	return 0;
}
