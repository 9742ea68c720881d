#pragma once

#include "QueryEngine/Extension/Repeats.h"
#include "duckdb/main/client_context_state.hpp"

namespace kiln::extension {

/// Follows one of the host's connections: its transactions, what they write, and its statements.
class Client : public ClientContextState {
 public:
  static constexpr const char* kKey = "kiln";

  /// @param isBusy  It may be in a transaction that began before Kiln was loaded.
  static void attach(ClientContext& context, const shared_ptr<Shared>& shared, bool isBusy);
  explicit Client(shared_ptr<Shared> shared) : shared_(std::move(shared)) {}
  ~Client() override { endTransaction(); }

  void beforeBinding(Binder& binder, SQLStatement& statement);
  void afterBinding(Binder& binder, BoundStatement& bound);
  Log& log() { return log_; }

  void TransactionBegin(MetaTransaction&, ClientContext&) override;
  void TransactionCommit(MetaTransaction&, ClientContext&) override { endTransaction(); }
  using ClientContextState::TransactionRollback;
  void TransactionRollback(MetaTransaction&, ClientContext&) override { endTransaction(); }
#ifdef KILN_HOST_LACKS_PRE_BIND  // As 2.0.0 does. Then every query is bound.
  void QueryBegin(ClientContext&) override { statement_ = Statement(); }
  void QueryEnd(ClientContext&) override { statement_.reset(); }
#else
  void StatementBegin(ClientContext&) override { statement_ = Statement(); }
  using ClientContextState::StatementEnd;
  void StatementEnd(ClientContext&) override { statement_.reset(); }
#endif
  RebindQueryInfo OnRebindPreparedStatement(ClientContext&, BindPreparedStatementCallbackInfo&,
                                            RebindQueryInfo rebind) override;

 private:
  /// The host also binds what it does not run: to describe a relation, or inside a function.
  struct Statement {
    const Binder* binder = nullptr;  ///< Of the statement itself, if the host has told.
    bool rebinds = false;            ///< The next plan is that of the statement which it executes.
    bool isPlanned = false;
    bool onlyExplains = false;
    bool isTimeless = false;
    std::string text;  ///< Like the next, only if it may be repeated.
    std::string syntax;
  };

  void announce(Writes::Subject subject);
  void announceWrites(Binder& binder, const LogicalOperator& plan);
  void endTransaction();
  void watchLookups(Binder& binder);
  /// Nothing if the statement cannot be repeated now.
  std::optional<Repeats::World> worldOf(ClientContext& context, SQLStatement& statement);
  void skipBinding(Binder& binder, SelectStatement& select, const Repeats::Query& known,
                   Answer answer);
  void describe(Binder& binder, SQLStatement& statement);
  void repeat(Binder& binder, SelectStatement& select);
  void noteExplain(ExplainType type);
  /// Whether it is the plan that the statement will run or explain.
  bool isToRun(Binder& binder, const LogicalOperator& plan);
  void offer(Binder& binder, BoundStatement& bound);

  shared_ptr<Shared> shared_;
  Log log_;
  Repeats repeats_;
  std::optional<Statement> statement_;
  std::optional<BoundStatement> repeated_;  ///< Takes the place of what is being bound.
  bool watchesReplacements_ = false;
  std::map<const PreparedStatementData*, std::set<Writes::Subject>> preparedWrites_;

  Writes::Time began_ = 0;
  std::mutex announcing_;  ///< Only `attach` comes from another thread.
  std::set<Writes::Subject> announced_;
};

}  // namespace kiln::extension
