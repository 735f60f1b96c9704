// SPDX-License-Identifier: MIT
// Virtual calls, std::function, a thread, and exceptions in flight.
#include <functional>
#include <stdexcept>
#include <thread>

#include "common.h"

namespace shapes
{
struct Task {
	virtual ~Task() = default;
	virtual void run() = 0;
};

struct Thrower : Task {
	FRAME void run() override
	{
		throw std::runtime_error("on purpose");
	}
};

FRAME void catcher(Task &task)
{
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.3) {
		for (int i = 0; i < 100; i++) {
			try {
				task.run();
			} catch (const std::exception &) {
			}
		}
	}
}
} // namespace shapes

int main()
{
	shapes::Thrower thrower;
	std::function<void()> work = [&] { shapes::catcher(thrower); };
	std::thread(work).join();
}
