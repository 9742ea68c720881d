#include "QueryEngine/Optimizer/JoinSearch.h"

#include <tuple>

namespace kiln::optimizer {
namespace {

/// The exact search takes time in 3 to the power of this.
constexpr size_t kMaxExactRelations = 10;

using Method = JoinTree::Method;
using Class = JoinGraph::Class;

void keepCheaper(std::optional<JoinTree>& best, const std::optional<JoinTree>& other) {
  if (other && (!best || other->work.total() < best->work.total())) best = other;
}

class JoinSearch {
 public:
  explicit JoinSearch(const JoinGraph& graph) : graph_(graph), count_(graph.relations.size()) {
    for (size_t i = 0; i < count_; ++i) trees_.push_back(leaf(i));
  }

  std::vector<JoinTree> run() {
    if (count_ > kMaxExactRelations || !searchExactly()) searchGreedily();
    return std::move(trees_);
  }

 private:
  bool searchExactly() {
    std::vector<std::optional<size_t>> best(only(count_));
    for (size_t i = 0; i < count_; ++i) best[only(i)] = i;
    for (RelationSet set = 3; set < best.size(); ++set) {
      std::optional<JoinTree> cheapest;
      double rows = 0;
      for (RelationSet part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
        const std::optional<size_t> a = best[part];
        const std::optional<size_t> b = best[set ^ part];
        if (!a || !b || !areLinked(trees_[*a], trees_[*b])) continue;
        if (rows == 0) rows = graph_.rows(set);
        keepCheaper(cheapest, combine(*a, *b, rows));
      }
      if (!cheapest) continue;
      best[set] = trees_.size();
      trees_.push_back(*cheapest);
    }
    return best.back().has_value();
  }

  /// Again and again makes the join with the fewest rows; a cross product only as a last resort.
  void searchGreedily() {
    struct Candidate {
      bool isProduct;
      JoinTree tree;
    };
    std::vector<Candidate> candidates;
    std::vector<size_t> open;
    const auto admit = [&](size_t tree) {
      for (const size_t other : open) {
        const double rows = graph_.rows(trees_[tree].relations | trees_[other].relations);
        if (const std::optional<JoinTree> joined = combine(other, tree, rows)) {
          candidates.push_back({!areLinked(trees_[tree], trees_[other]), *joined});
        }
      }
      open.push_back(tree);
    };
    for (size_t i = 0; i < count_; ++i) admit(i);
    while (open.size() > 1) {
      const JoinTree next = std::ranges::min(candidates, {}, [](const Candidate& candidate) {
                              const Work& work = candidate.tree.work;
                              return std::tuple(candidate.isProduct, work.rows, work.total());
                            }).tree;
      std::erase_if(candidates, [&](const Candidate& candidate) {
        return (candidate.tree.relations & next.relations) != 0;
      });
      std::erase_if(open, [&](size_t tree) { return tree == next.probe || tree == next.build; });
      trees_.push_back(next);
      admit(trees_.size() - 1);
    }
  }

  JoinTree leaf(size_t relation) const {
    JoinTree tree{only(relation), graph_.relations[relation].work, relation};
    for (size_t i = 0; i < graph_.classes.size(); ++i) {
      for (const Class::Member& member : graph_.classes[i].members) {
        if (member.relation == relation && member.profile.unique) tree.uniqueClasses |= only(i);
      }
    }
    return tree;
  }

  const JoinGraph::Attachment* attachmentOf(const JoinTree& tree) const {
    const auto& attachment = graph_.relations[tree.driver].attachment;
    return tree.method == Method::Relation && attachment ? &*attachment : nullptr;
  }

  /// Whether their join is no mere cross product.
  bool areLinked(const JoinTree& a, const JoinTree& b) const {
    const auto standsAlone = [&](const JoinTree& tree) {
      const JoinGraph::Relation& relation = graph_.relations[tree.driver];
      return tree.method == Method::Relation && (relation.attachment || relation.atMostOneRow);
    };
    const auto spans = [&](RelationSet set) {
      return (set & a.relations) != 0 && (set & b.relations) != 0;
    };
    return standsAlone(a) || standsAlone(b) ||
           std::ranges::any_of(graph_.classes, spans, &Class::relations) ||
           std::ranges::any_of(graph_.predicates, [&](const JoinGraph::Predicate& predicate) {
             return spans(predicate.needs) && includes(a.relations | b.relations, predicate.needs);
           });
  }

  /// The cheapest join of two trees, if they can be joined.
  std::optional<JoinTree> combine(size_t a, size_t b, double rows) {
    if (attachmentOf(trees_[a]) != nullptr) std::swap(a, b);
    if (attachmentOf(trees_[a]) != nullptr) return std::nullopt;
    if (attachmentOf(trees_[b]) != nullptr) return attach(a, b, rows);
    std::optional<JoinTree> best = innerJoin(a, b, rows);
    keepCheaper(best, innerJoin(b, a, rows));
    return best;
  }

  KeyProfile profileIn(const JoinTree& tree, size_t index) const {
    KeyProfile profile{.distinct = tree.work.rows, .domain = std::numeric_limits<double>::max()};
    profile.unique = includes(tree.uniqueClasses, only(index));
    for (const Class::Member& member : graph_.classes[index].members) {
      if (!includes(tree.relations, only(member.relation))) continue;
      profile.distinct = std::min(profile.distinct, member.profile.distinct);
      profile.domain = std::min(profile.domain, member.profile.domain);
      profile.span = std::min(profile.span, member.profile.span);
      if (member.relation != tree.driver) continue;
      profile.ordered = member.profile.ordered;
      profile.filterable = member.profile.filterable;
    }
    return profile;
  }

  JoinTree joined(size_t probe, size_t build, Method method, const Work& work) const {
    const JoinTree& source = trees_[method == Method::Mirror ? build : probe];
    return {.relations = trees_[probe].relations | trees_[build].relations,
            .work = work,
            .driver = source.driver,
            .uniqueClasses = source.uniqueClasses,
            .method = method,
            .probe = probe,
            .build = build};
  }

  JoinTree innerJoin(size_t probeIndex, size_t buildIndex, double rows) {
    const JoinTree& probe = trees_[probeIndex];
    const JoinTree& build = trees_[buildIndex];
    keys_.clear();
    std::optional<std::pair<size_t, KeyPair>> lookup;
    for (size_t i = 0; i < graph_.classes.size(); ++i) {
      const Class& keys = graph_.classes[i];
      if ((keys.relations & probe.relations) == 0 || (keys.relations & build.relations) == 0)
        continue;
      keys_.push_back({profileIn(probe, i), profileIn(build, i)});
      if (isIndexedOn(build, keys)) lookup = {i, keys_.back()};
    }
    addPredicateKeys(probe.relations, build.relations);

    const JoinShape shape{JoinKind::Inner, keys_, false, rows};
    const JoinGraph::Relation& table = graph_.relations[build.driver];
    JoinTree tree =
        joined(probeIndex, buildIndex, Method::Build, joinWork(shape, probe.work, build.work));
    if (lookup) {
      const Work work = lookupWork(shape, probe.work, lookup->second, table.filterCost);
      // A whole table with an index is never built, whatever a key filter from it might save.
      if (table.node->as<Scan>() || work.total() < tree.work.total()) {
        tree = joined(probeIndex, buildIndex, Method::Lookup, work);
        tree.lookupClass = lookup->first;
      }
    }
    const bool uniqueBuild = (build.method == Method::Relation && table.atMostOneRow) ||
                             std::ranges::any_of(keys_, [](auto& key) { return key.build.unique; });
    const bool uniqueProbe = std::ranges::any_of(keys_, [](auto& key) { return key.probe.unique; });
    tree.uniqueClasses =
        (uniqueBuild ? probe.uniqueClasses : 0) | (uniqueProbe ? build.uniqueClasses : 0);
    return tree;
  }

  static bool isIndexedOn(const JoinTree& tree, const Class& keys) {
    return tree.method == Method::Relation &&
           std::ranges::any_of(keys.members, [&](const Class::Member& member) {
             return member.relation == tree.driver && member.indexed;
           });
  }

  void addPredicateKeys(RelationSet probe, RelationSet build) {
    for (const JoinGraph::Predicate& predicate : graph_.predicates) {
      if (predicate.leftNeeds == 0) continue;
      if (includes(probe, predicate.leftNeeds) && includes(build, predicate.rightNeeds)) {
        keys_.push_back(predicate.profiles);
      } else if (includes(build, predicate.leftNeeds) && includes(probe, predicate.rightNeeds)) {
        keys_.push_back({predicate.profiles.build, predicate.profiles.probe});
      }
    }
  }

  std::optional<JoinTree> attach(size_t baseIndex, size_t attachedIndex, double rows) {
    const JoinTree& base = trees_[baseIndex];
    const JoinTree& attached = trees_[attachedIndex];
    const JoinGraph::Attachment& attachment = *attachmentOf(attached);
    if (!includes(base.relations, attachment.needs)) return std::nullopt;
    keys_.clear();
    for (const auto& [probeClass, profiles, indexed] : attachment.keys) {
      keys_.push_back({probeClass ? profileIn(base, *probeClass) : profiles.probe, profiles.build});
      keys_.back().probe.distinct = std::min(keys_.back().probe.distinct, base.work.rows);
    }

    const Join& join = attachment.join;
    JoinShape shape{join.kind, keys_, !join.conditions.empty(), rows};
    const bool isLookup = keys_.size() == 1 && attachment.keys[0].indexed;
    std::optional<JoinTree> best = joined(baseIndex, attachedIndex, Method::Attach,
                                          isLookup ? lookupWork(shape, base.work, keys_[0], 0)
                                                   : joinWork(shape, base.work, attached.work));
    if (const std::optional<JoinKind> kind = mirrored(join.kind)) {
      shape.kind = *kind;
      for (KeyPair& key : keys_) std::swap(key.probe, key.build);
      keepCheaper(best, joined(attachedIndex, baseIndex, Method::Mirror,
                               joinWork(shape, attached.work, base.work)));
    }
    if (attachment.growth > 1.01) best->uniqueClasses = 0;
    return best;
  }

  const JoinGraph& graph_;
  size_t count_;
  std::vector<JoinTree> trees_;
  std::vector<KeyPair> keys_;  ///< Of the join being costed; a member only to reuse its memory.
};

}  // namespace

std::vector<JoinTree> searchJoinOrder(const JoinGraph& graph) { return JoinSearch(graph).run(); }

}  // namespace kiln::optimizer
