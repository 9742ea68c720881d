#include <gmock/gmock.h>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {
namespace {

TEST(RemoteSettingsTest, ADatabaseOpensWithThoseOfHttpfsAndThenShutsItself) {
  Connection connection(Database::open("", 1,
                                       {{"s3_region", "it's"},
                                        {"allowed_directories", "['s3://shop/']"},
                                        {"enable_external_access", "false"},
                                        {"lock_configuration", "true"}}));
  const char* settings =
      "SELECT current_setting('s3_region'), current_setting('enable_external_access')::VARCHAR, "
      "list_contains(current_setting('allowed_directories'), 's3://shop/')::VARCHAR";
  EXPECT_EQ(connection.queryText(settings, StopToken()), (TextRows{{"it's", "false", "true"}}));
  EXPECT_NO_THROW(connection.requireHttpfs());
  EXPECT_FALSE(connection.tryExecute("SET s3_region = 'other'"));
  EXPECT_THROW(Database::open("", 1, {{"http_retries", "many"}}), InputError);
}

}  // namespace
}  // namespace kiln
