#pragma once

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

class PipelineBuilder;

/// Has DuckDB work out a pipeline's calls for the values that they refuse. A row notes such a value
/// and is abandoned, as when a sink is full, and the pipeline runs again with a table of answers.
class RareValues {
 public:
  explicit RareValues(PipelineBuilder& kernel);

  /// See `ValueContext::askFor`.
  Value ask(RareCall call, const SqlValue& arguments);

 private:
  struct Host;

  PipelineBuilder& kernel_;
  std::shared_ptr<Host> host_;
};

}  // namespace kiln
