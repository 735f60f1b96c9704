// SPDX-License-Identifier: MIT
#include "daemon/secret.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

enum {
	LIMIT_SECRET_BYTES = 8192
};

struct error *secret_read_file(const char *path, struct buffer *contents)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int failure = fd < 0 ? errno : -file_read_rest(fd, LIMIT_SECRET_BYTES, contents);
	if (failure)
		return error_os(failure, "cannot read %s", path);
	struct stat status;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
		log_warning("every user can read the secret in %s; 'chmod 600' it", path);
	return NULL;
}

struct error *secret_read_token(const char *path, char **token)
{
	SCOPED(buffer_deinit) struct buffer contents = {};
	TRY(secret_read_file(path, &contents));
	static const char spaces[] = " \t\r\n";
	const char *text = buffer_text(&contents), *start = text + strspn(text, spaces),
		   *end = start;
	while ((unsigned char)*end >= ' ')
		end++;
	bool is_one_line = end + strspn(end, spaces) == text + contents.size;
	while (end > start && end[-1] == ' ')
		end--;
	if (end == start || !is_one_line)
		return error_remedy(error_new("%s %s", path,
					      is_one_line ? "is empty, and must hold a token"
							  : "must hold one line of text"),
				    "make one: umask 077; head -c 24 /dev/urandom | base64 > FILE");
	*token = xstrndup(start, end - start);
	return NULL;
}

bool secret_matches(const char *secret, const char *guess)
{
	size_t length = strlen(secret), guess_length = strlen(guess);
	volatile size_t difference = length ^ guess_length;
	for (size_t i = 0; i < guess_length; i++)
		difference |= (unsigned char)(guess[i] ^ secret[i % length]);
	return difference == 0;
}
