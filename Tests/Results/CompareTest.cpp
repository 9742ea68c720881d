#include "Tools/Results/Compare.h"

#include <gtest/gtest.h>

namespace kiln::tools {
namespace {

class CompareTest : public testing::Test {
 protected:
  CompareTest() {
    session_.execute(
        "CREATE TABLE t AS FROM (VALUES (1, 10), (2, 20), (3, 20), (4, 30), (5, 30), (6, 30)) "
        "v(id, k)");
  }

  /// Whether `rows`, a VALUES list, is a right answer to `query`.
  bool accepts(const std::string& query, const std::string& rows) {
    return !compareAnswers(session_, query, askDuckDb(session_, "VALUES " + rows),
                           askDuckDb(session_, query));
  }

  Session session_{{.target = "cpu"}};
};

TEST_F(CompareTest, OrderIsFreeWithoutOrderByButCountsAreNot) {
  EXPECT_TRUE(accepts("SELECT k FROM t WHERE id < 4", "(20), (10), (20)"));
  EXPECT_FALSE(accepts("SELECT k FROM t WHERE id < 4", "(20), (10), (10)"));
  EXPECT_FALSE(accepts("SELECT k FROM t WHERE id < 4", "(10), (20)"));
}

TEST_F(CompareTest, OnlyRowsThatTieMaySwap) {
  for (const std::string key : {"k", "2", "t.k", "k + 1"}) {
    const std::string query = "SELECT id, k FROM t WHERE id < 4 ORDER BY " + key;
    EXPECT_TRUE(accepts(query, "(1, 10), (2, 20), (3, 20)")) << key;
    EXPECT_TRUE(accepts(query, "(1, 10), (3, 20), (2, 20)")) << key;
    EXPECT_FALSE(accepts(query, "(2, 20), (1, 10), (3, 20)")) << key;
  }
  EXPECT_FALSE(accepts("SELECT k, id FROM t WHERE k = 20 ORDER BY ALL", "(20, 3), (20, 2)"));
}

TEST_F(CompareTest, AnyRowThatTiesAtALimitMayBeChosen) {
  const std::string query = "SELECT id FROM t ORDER BY k LIMIT 3 OFFSET 2";
  EXPECT_TRUE(accepts(query, "(2), (6), (4)"));
  EXPECT_TRUE(accepts(query, "(3), (5), (6)"));
  EXPECT_FALSE(accepts(query, "(1), (4), (5)"));
  EXPECT_FALSE(accepts(query, "(3), (4), (4)"));
  EXPECT_FALSE(accepts(query, "(3), (4), (7)"));
}

TEST_F(CompareTest, OnlyFloatsHaveATolerance) {
  EXPECT_TRUE(accepts("SELECT 0.3::DOUBLE", "(0.1::DOUBLE + 0.2::DOUBLE)"));
  EXPECT_TRUE(accepts("SELECT 'nan'::DOUBLE", "('-nan'::DOUBLE)"));
  EXPECT_FALSE(accepts("SELECT 0.3::DOUBLE", "(0.3000001::DOUBLE)"));
  EXPECT_FALSE(accepts("SELECT 'inf'::DOUBLE", "(1e308)"));
  EXPECT_FALSE(accepts("SELECT 1000000000000.01", "(1000000000000.02)"));
}

TEST_F(CompareTest, CloseFloatsFindTheirRowsInAnyOrder) {
  EXPECT_TRUE(accepts("VALUES (1e0, 5e0), (1.0000000000001e0, 7e0)",
                      "(1e0, 7e0), (1.0000000000001e0, 5e0)"));
}

TEST_F(CompareTest, TypesAndNullsAreExact) {
  EXPECT_FALSE(accepts("SELECT 1", "(1::BIGINT)"));
  EXPECT_FALSE(accepts("SELECT NULL::VARCHAR", "('NULL')"));
  EXPECT_FALSE(accepts("SELECT NULL::DOUBLE", "(0e0)"));
}

}  // namespace
}  // namespace kiln::tools
