// SPDX-License-Identifier: MIT
#include "unit.h"

#include "base/clock.h"
#include "profile/chunk.h"
#include "profile/file_writer.h"
#include "random_profile.h"

#define AUTO_PROFILE GUARD(profile_destroy) struct profile *
#define AUTO_BYTES SCOPED(buffer_deinit) struct buffer

// Writes a flush a second as a recorder does, and returns all that was written as one profile.
static struct profile *record(uint64_t seed, unsigned seconds, unsigned size, struct buffer *file)
{
	struct profile *whole = profile_create();
	AUTO_PROFILE profile = profile_create();
	GUARD(file_writer_destroy) struct file_writer *writer = file_writer_create(profile);
	for (uint64_t same_seed = seed; seconds > 0; seconds--) {
		random_profile_grow(whole, &same_seed, size);
		random_profile_grow(profile, &seed, size);
		file_writer_flush(writer, file);
		profile_drop_timeline(profile);
	}
	file_writer_finish(writer, file);
	return whole;
}

static void what_is_written_reads_back(void **state)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		AUTO_BYTES file = {};
		AUTO_PROFILE written =
			record(seed << 32, 1 + seed % 5, seed ? seed % 30 : 20000, &file);
		AUTO_PROFILE read = NULL;
		assert_ok(profile_from_bytes(file.data, file.size, &read));
		assert_same_profile(written, read);
	}
}

static void every_prefix_opens_as_cut_short(void **state)
{
	AUTO_BYTES file = {};
	AUTO_PROFILE written = record(7, 3, 4, &file);
	size_t most_samples = 0;
	for (size_t size = 1; size < file.size; size++) {
		AUTO_PROFILE read = NULL;
		assert_ok(profile_from_bytes(file.data, size, &read));
		assert_true(read->meta.cut_short);
		assert_int_equal(read->meta.damaged_parts, 0);
		assert_true(read->samples.count >= most_samples);
		assert_int_equal(read->meta.duration_ns, read->samples.count / 4 * NS_PER_SECOND);
		most_samples = read->samples.count;
	}
	assert_int_equal(most_samples, written->samples.count);
}

static void any_damaged_byte_costs_one_chunk(void **state)
{
	AUTO_BYTES file = {};
	AUTO_PROFILE written = record(9, 4, 5, &file);
	for (size_t at = FILE_HEADER_BYTES; at < file.size; at++) {
		file.data[at] ^= 0x10;
		AUTO_PROFILE read = NULL;
		assert_ok(profile_from_bytes(file.data, file.size, &read));
		assert_int_equal(read->meta.damaged_parts, 1);
		assert_true(read->samples.count >= written->samples.count - 5);
		file.data[at] ^= 0x10;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_written_reads_back),
		cmocka_unit_test(every_prefix_opens_as_cut_short),
		cmocka_unit_test(any_damaged_byte_costs_one_chunk),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
