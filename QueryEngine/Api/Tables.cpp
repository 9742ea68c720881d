#include "kiln/detail/Tables.h"

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/OnDemandSource.h"
#include "QueryEngine/Sql/StreamedRows.h"

namespace kiln::detail {

SessionTable tableOf(Result result) { return SessionTable(takeRows(result)); }

SessionTable tableOnDemand(const SessionTable& model, ReadColumns read) {
  const auto& rows = dynamic_cast<const ArrowSource&>(*model.source());
  const auto schema = std::make_shared<Owned<ArrowSchema>>(schemaOf(*rows.readAll().get()));
  // Binding may ask a stream for its schema alone, which is not to compute anything.
  const auto open = [schema, read = std::move(read)](std::span<const size_t> fields) {
    const std::vector columns(fields.begin(), fields.end());
    const auto next = [read, columns, stream = std::make_shared<Owned<ArrowArrayStream>>()] {
      if (!*stream) *stream = read(columns);
      return nextBatch(*stream->get(), columns.size());
    };
    return functionStream([=] { return borrow(**schema, schema, &columns); }, next);
  };
  return SessionTable(std::make_shared<OnDemandSource>(rows.schema(), open));
}

}  // namespace kiln::detail
