#include "QueryEngine/Readers/OnePassSource.h"

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

OnePassSource::OnePassSource(std::string name, Owned<ArrowArrayStream> stream,
                             std::vector<Field> fields)
    : name_(std::move(name)),
      stream_(std::move(stream)),
      schema_(std::make_shared<const Owned<ArrowSchema>>(schemaOf(*stream_.get()))),
      fields_(fields.empty() ? arrowFields(**schema_) : std::move(fields)) {}

Owned<ArrowArrayStream> OnePassSource::read(size_t /*part*/, std::span<const size_t> fields,
                                            const StopToken& /*stop*/) {
  if (!stream_) {
    throw OutOfMemoryError(concat("The stream \"", name_,
                                  "\" can be read only once, and its columns did not stay in "
                                  "memory. Raise the memory limit."));
  }
  const std::vector chosen(fields.begin(), fields.end());
  const auto stream = std::make_shared<Owned<ArrowArrayStream>>(std::move(stream_));
  const auto next = [stream, chosen, columns = fields_.size()] {
    const auto batch = std::make_shared<Owned<ArrowArray>>(nextBatch(*stream->get(), columns));
    return *batch ? borrow(**batch, batch, &chosen) : Owned<ArrowArray>();
  };
  return functionStream([schema = schema_, chosen] { return borrow(**schema, schema, &chosen); },
                        next);
}

}  // namespace kiln
