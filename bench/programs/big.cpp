// SPDX-License-Identifier: MIT
// Keeps a compiler busy for some seconds, with deep stacks: std::regex is all templates.
#include <map>
#include <regex>
#include <string>
#include <vector>

std::map<std::string, int> count_words(const std::vector<std::string> &lines)
{
	static const std::regex word("[A-Za-z_][A-Za-z0-9_]*");
	std::map<std::string, int> counts;
	for (const std::string &line : lines)
		for (std::sregex_iterator it(line.begin(), line.end(), word), end; it != end; ++it)
			counts[std::regex_replace(it->str(), std::regex("_+"), "_")]++;
	return counts;
}
