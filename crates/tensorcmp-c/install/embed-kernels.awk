# Fills in include/tensorcmp/detail/kernels.hpp.in from the folder that `kernels` names.

# Reads a file into `lines`, with each file of ours in place of its first #include.
function expand(path,    line, name, status) {
  while ((status = (getline line < path)) > 0) {
    if (line ~ /^#include "/) {
      name = substr(line, 11, length(line) - 11)
      if (name != "platform.h" && !included[name]++) expand(kernels "/" name)
    } else if (line != "#pragma once") {
      note_names(lines[++count] = line)
    }
  }
  if (status < 0) {
    print "cannot read " path > "/dev/stderr"
    exit 1
  }
}

# Macros and enumerators, which could collide with the user's macros.
function note_names(line,    k, words) {
  split(line, words, /[^A-Za-z0-9_]+/)
  if (line ~ /^#define / && words[3] !~ /^TENSORCMP_/) is_bare[words[3]] = 1
  if (line ~ /^enum /) for (k in words) if (words[k] ~ /^[A-Z]/) is_bare[words[k]] = 1
}

function prefixed(line,    done, word) {
  while (match(line, /[A-Za-z0-9_]+/)) {
    word = substr(line, RSTART, RLENGTH)
    done = done substr(line, 1, RSTART - 1) (word in is_bare ? "TENSORCMP_DETAIL_" : "") word
    line = substr(line, RSTART + RLENGTH)
  }
  return done line
}

BEGIN {
  expand(ARGV[1])
  for (k = 1; k <= count; k++) print prefixed(lines[k])
}
