// SPDX-License-Identifier: MIT
#include "elf/vdso.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"
#include "elf/headers.h"

enum {
	VDSO_MAX_BYTES = 64 << 10,
	PAGE_BYTES = 4096,
};

// The section headers come last in the image.
static size_t image_size(const uint8_t *image)
{
	if (image[EI_CLASS] == ELFCLASS64) {
		const Elf64_Ehdr *header = (const void *)image;
		return header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
	}
	const Elf32_Ehdr *header = (const void *)image;
	return header->e_shoff + header->e_shnum * sizeof(Elf32_Shdr);
}

static int create_memfd(void)
{
	return memfd_create("vdso", MFD_CLOEXEC);
}

static int keep_image(const uint8_t *image, size_t size)
{
	AUTO_CLOSE int fd = create_memfd();
	return fd >= 0 && file_write_all(fd, image, size) == 0 ? take_fd(&fd) : -1;
}

int vdso_copy_from_process(pid_t task, const struct mapping_info *mapping)
{
	uint64_t size = mapping->end_avma - mapping->start_avma;
	if (size < PAGE_BYTES || size > VDSO_MAX_BYTES)
		return -1;
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", task);
	AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE uint8_t *image = xmalloc(size);
	if (memory < 0 || file_read_at(memory, image, size, mapping->start_avma) < 0 ||
	    memcmp(image, ELFMAG, SELFMAG) != 0)
		return -1;
	return keep_image(image, MIN(image_size(image), size));
}

int vdso_copy_from_kernel(bool is_32_bit)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds an address
	const uint8_t *own_image = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
	if (!own_image || is_32_bit != (sizeof(void *) == 4))
		return -1;
	return keep_image(own_image, image_size(own_image));
}
