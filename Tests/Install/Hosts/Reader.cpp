// A host that has Kiln use each of its libraries. It prints the value of each argument's query.

#include <kiln/Session.h>

#include <cstdio>
#include <span>

int main(int count, char** arguments) {
  kiln::Session session({.target = "cpu", .threads = 2});
  for (const char* query : std::span(arguments + 1, count - 1)) {
    const kiln::Result result = session.execute(query);
    std::printf("%ld\n", *static_cast<const int64_t*>(result.batches[0]->children[0]->buffers[1]));
  }
}
