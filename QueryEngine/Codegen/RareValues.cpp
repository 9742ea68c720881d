#include "QueryEngine/Codegen/RareValues.h"

#include <algorithm>
#include <cstring>

#include "QueryEngine/Codegen/PipelineBuilder.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Intrinsics/RareValues.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Packed.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

using runtime::Question;

constexpr uint64_t kFirstQuestionBytes = 16 << 10;
constexpr uint64_t kMostQuestionBytes = 4 << 20;

/// By call, length and bytes, as the kernel searches them.
using Answers = std::map<std::tuple<uint32_t, size_t, std::string>, std::string>;

/// Whether the code after the call may get this packed result.
bool fitsFacts(std::string_view packed, const Facts& facts) {
  const Scalar value = unpackScalars(packed, Type::list(facts.type)).at(0);
  if (isNull(value)) return facts.nullable;
  if (const auto* number = std::get_if<Int128>(&value)) return facts.range.contains(*number);
  const auto* text = std::get_if<std::string>(&value);
  const auto isAscii = [](unsigned char byte) { return byte < 128; };
  return text == nullptr || (facts.range.contains(Int128{text->size()}) &&
                             (!facts.ascii || std::ranges::all_of(*text, isAscii)));
}

std::string layOut(const Answers& answers) {
  std::string table(sizeof(uint32_t) * answers.size(), '\0');
  size_t position = 0;
  for (const auto& [key, answer] : answers) {
    const auto& [call, length, bytes] = key;
    const auto offset = static_cast<uint32_t>(table.size());
    const Question question{call, static_cast<uint32_t>(length)};
    std::memcpy(table.data() + sizeof offset * position++, &offset, sizeof offset);
    table.append(reinterpret_cast<const char*>(&question), sizeof question).append(bytes);
    table.resize(offset + question.size());
    table.append(1, answer.empty() ? '\0' : '\1').append(answer);
    table.resize((table.size() + 3) / 4 * 4);
  }
  return table;
}

}  // namespace

struct RareValues::Host {
  ForeignEvaluator* evaluator;
  std::vector<RareCall> calls;
  size_t counter;
  Slot open;
  Slot room;
  Slot table;
  Slot count;
  Slot known;  ///< Holds the run's `Answers`.

  /// It takes the whole call to DuckDB.
  [[noreturn]] void giveUp(uint32_t call) const {
    throw LackingCall(notSupported(calls[call].reason), *calls[call].written);
  }

  void start(Frame& frame) const {
    frame[room] = std::max(frame[room], kFirstQuestionBytes);
    frame.allocate(open, frame[room]);
    const auto* answers = static_cast<const Answers*>(frame.memory(known).owner.get());
    if (answers == nullptr) return;
    const std::string bytes = layOut(*answers);
    frame.allocate(table, bytes.size());
    frame.queue().upload(frame[table], bytes.data(), bytes.size());
    frame[count] = answers->size();
  }

  bool finish(Frame& frame, uint64_t askedBytes) const {
    if (askedBytes == 0) return true;
    std::string asked(std::min(askedBytes, frame[room]), '\0');
    frame.queue().download(asked.data(), frame[open], asked.size());
    if (!frame.memory(known).owner) frame.hold(known, {std::make_shared<Answers>(), 0});
    auto& answers = *static_cast<Answers*>(frame.memory(known).owner.get());

    std::map<uint32_t, std::set<std::string>> byCall;
    for (std::string_view rest = asked; rest.size() >= sizeof(Question);) {
      const auto question = loadAt<Question>(rest.data());
      if (question.length > Question::kMostBytes) giveUp(question.call);
      if (question.size() > rest.size()) break;
      byCall[question.call].emplace(rest.substr(sizeof question, question.length));
      rest.remove_prefix(question.size());
    }
    // Such values are not rare, and the first answers have not made them so.
    if (askedBytes > kMostQuestionBytes && frame[room] == kMostQuestionBytes)
      giveUp(byCall.begin()->first);
    for (const auto& [call, questions] : byCall) answer(call, questions, answers, frame);
    frame[room] = std::clamp(askedBytes, frame[room], kMostQuestionBytes);
    return false;
  }

  void answer(uint32_t number, const std::set<std::string>& questions, Answers& answers,
              Frame& frame) const {
    const RareCall& call = calls[number];
    const ColumnPtr entries = makeColumn(call.argumentType, {questions.begin(), questions.end()});
    const ColumnPtr values = evaluator->evaluate(*call.attempt, *entries, frame.stop());
    uint64_t row = 0;
    for (const std::string& question : questions) {
      const Scalar value = values->at(row++);
      const auto* packed = std::get_if<std::string>(&value);
      if (packed != nullptr ? !fitsFacts(*packed, call.result) : !call.mayFail) giveUp(number);
      answers[{number, question.size(), question}] = packed != nullptr ? *packed : "";
    }
    if (std::ranges::count(frame.delegated, call.written) == 0)
      frame.delegated.push_back(call.written);
  }
};

RareValues::RareValues(PipelineBuilder& kernel) : kernel_(kernel) {
  ProgramBuilder& builder = kernel.builder();
  host_ = std::make_shared<Host>(builder.options().evaluator, std::vector<RareCall>(),
                                 kernel.addCounter(), builder.addSlot(), builder.addSlot(),
                                 builder.addSlot(), builder.addSlot(), builder.addSlot());
  Pipeline& pipeline = kernel.pipeline();
  pipeline.mayRestart = true;
  pipeline.start.emplace_back([host = host_](Frame& frame) { host->start(frame); });
  pipeline.finish.emplace_back([host = host_](Frame& frame, Counters counters) {
    return host->finish(frame, counters[host->counter]);
  });
}

Value RareValues::ask(RareCall call, const SqlValue& arguments) {
  Emitter& emit = kernel_.emitter();
  const Value table = kernel_.pointer(host_->table);
  const Value length = select(arguments.isNull, emit.constant(kI32, INT32_MAX), arguments.length);
  const Value offset =
      emit.callRuntime("kiln_answer_or_ask", kI32,
                       {emit.constant(kI32, host_->calls.size()), arguments.bits, length, table,
                        kernel_.argument(host_->count, kI32), kernel_.writablePointer(host_->open),
                        kernel_.argument(host_->room), kernel_.counterAddress(host_->counter)});
  host_->calls.push_back(std::move(call));
  emit.ifThen(offset == 0, [&] { kernel_.abandonRow(); });
  return table + offset;
}

}  // namespace kiln
