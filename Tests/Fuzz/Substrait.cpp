#include "QueryEngine/Import/Substrait/Substrait.h"

#include "QueryEngine/Engine/TableBinding.h"
#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Import/Substrait/Message.h"
#include "QueryEngine/Plan/TypeSignature.h"
#include "Shared/Log.h"
#include "Tests/Fuzz/Parsers.h"

namespace kiln {

std::string_view substraitExamples();

namespace fuzz {
namespace {

std::string varint(uint64_t bits) {
  std::string bytes;
  for (; bits >= 0x80; bits >>= 7) bytes += static_cast<char>(bits | 0x80);
  return bytes + static_cast<char>(bits);
}

std::string toBinary(const substrait::Message& message) {
  using enum substrait::FieldSchema::Kind;
  std::string bytes;
  for (const substrait::Message& each : message.fields) {
    const auto kind = each.field->kind;
    const auto add = [&](uint64_t encoding, std::string_view value) {
      bytes += concat(varint(each.field->number << 3 | encoding), value);
    };
    if (kind == Double) {
      add(1, {reinterpret_cast<const char*>(&each.integer), sizeof(double)});
    } else if (kind == Float) {
      const auto narrow = static_cast<float>(each.real());
      add(5, {reinterpret_cast<const char*>(&narrow), sizeof narrow});
    } else if (kind == Message || kind == String || kind == Bytes) {
      const std::string inner = kind == Message ? toBinary(each) : each.text;
      add(2, varint(inner.size()) + inner);
    } else {
      add(0, varint(each.integer));
    }
  }
  return bytes;
}

}  // namespace

/// A plan must read the same as binary, and one that is accepted must survive the optimizer and
/// code generation.
Parser substraitPlans() {
  const auto toolchain =
      std::make_shared<Toolchain>(openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1)));
  Parser parser{"substrait"};
  parser.read = [toolchain](const std::string& bytes) {
    const substrait::Message message = substrait::readPlan(bytes);
    KILN_CHECK(std::is_eq(substrait::readPlan(toBinary(message)).compare(message)));
    const PlanDocument document = withoutUnusedColumns(importSubstrait(bytes).document);
    explainQuery(bindOrStandIn(document, {}), *toolchain, ExplainStage::Plan, 0, StopToken());
  };
  for (const std::string_view json : splitText(substraitExamples(), "\n")) {
    parser.read(parser.examples.emplace_back(json));
    parser.examples.push_back(toBinary(substrait::readPlan(json)));
  }
  return parser;
}

}  // namespace fuzz
}  // namespace kiln
