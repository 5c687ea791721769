// Two hops: rank r gathers segment r from everyone, reduces it, and sends the result to those who
// need it. It moves as few bytes as a ring, in the canonical order, but links every pair of ranks.
#include "collectives/direct.hpp"

namespace ringlet {
namespace {

constexpr int kScatterChannel = 0;
constexpr int kGatherChannel = 1;

bool serves(const Task& task) {
  return task.is_one_of({Collective::kAllreduce, Collective::kReduce});
}

// Two ranks send each other equally many messages, so both hops can share an exchange.
Plan plan_pair(int rank) {
  const int other = 1 - rank;
  const Operand out = Operand::over({rank, other, kExchangeChannel});
  const Operand in = Operand::over({other, rank, kExchangeChannel});
  Plan plan{.segments = 2};
  Lane& lane = plan.lanes.emplace_back();
  lane.add({.segment = other}, {Operand::input()}, {out});
  lane.add({.segment = rank, .lag = 1, .completes = true}, {Operand::input(), in},
           {out, Operand::output()});
  lane.add({.segment = other, .lag = 2}, {in}, {Operand::output()});
  return plan;
}

Plan plan(const Task& task, int rank) {
  const Topology& topology = task.topology;
  const bool for_everyone = task.collective == Collective::kAllreduce;
  if (for_everyone && task.size() == 2 && !topology.uses_network()) return plan_pair(rank);
  const bool takes = task.takes(rank, 0);
  Operands results;
  if (for_everyone) results = to_everyone(topology, rank, kGatherChannel);
  results.push_back(takes ? Operand::output() : Operand::over({rank, task.root, kGatherChannel}));

  Plan plan{.segments = task.size(), .chunk_bytes = dense_chunk_bytes(topology)};
  Lane& lane = plan.lanes.emplace_back();
  send_to_owners(lane, topology, rank, kScatterChannel);
  lane.add({.segment = rank, .lag = 1, .completes = true},
           contributions(topology, rank, kScatterChannel), results);
  if (takes) collect_from_owners(lane, topology, rank, kGatherChannel, 2, for_everyone);
  return plan;
}

void cost(const Task& task, double bytes, Estimate& estimate) {
  const Topology& topology = task.topology;
  const Stream segment{bytes / task.size(), dense_chunk_bytes(topology)};
  if (task.collective == Collective::kReduce) {
    add_all_to_all(topology, segment, estimate);
    return add_star(topology, segment, Direction::kIn, estimate);
  }
  add_all_to_all(topology, as_exchanged(topology, segment), estimate);
  add_all_to_everyone(topology, as_exchanged(topology, segment), estimate);
  // A pair's ranks have no other messages to work on until the first has come back.
  if (task.size() == 2 && topology.uses_network()) {
    estimate.chain(Medium::kNetwork, 0.5, segment.first_message());
  }
}

}  // namespace

const Algorithm kTwoShot{"twoshot", true, serves, plan, cost};

}  // namespace ringlet
