#include "QueryEngine/Extension/TimeZones.h"

#include "QueryEngine/Extension/Client.h"
#include "duckdb/main/connection.hpp"

namespace kiln::extension {
namespace {

bool compareZone(ClientContext& context, Guest& guest, const std::string& zone) {
  const std::string checksum =
      "SELECT system.main.sum(day * (system.main.epoch(system.main.timezone(" + quote(zone, '\'') +
      ", system.main.to_timestamp(day * 86400)))::BIGINT - day * 86400))::BIGINT"
      " FROM system.main.range(-43829, 47847) days(day)";
  int64_t inKiln = 0;
  guest.call(context, [&](Session& session) {
    const Result result = session.execute(checksum, {.executor = kiln::Executor::DuckDb});
    const ArrowArray& sums = *result.batches.at(0)->children[0];
    inKiln = static_cast<const int64_t*>(sums.buffers[1])[sums.offset];
  });
  Connection host(*context.db);
  host.context->registered_state->Remove(Client::kKey);
  const auto result = host.Query(checksum);
  return !result->HasError() && result->Fetch()->GetValue(0, 0) == Value::BIGINT(inKiln);
}

}  // namespace

void TimeZones::requireSame(ClientContext& context, Guest& guest, const std::string& zone) {
  std::unique_lock lock(mutex_);
  if (!isSame_.contains(zone)) {
    lock.unlock();
    const bool isSame = compareZone(context, guest, zone);
    lock.lock();
    isSame_[zone] = isSame;
  }
  if (!isSame_[zone]) throw Declined{"Kiln has other rules for the time zone " + zone};
}

}  // namespace kiln::extension
