// The model by which plans are compared. Its figures are typical ones and the links' stated speeds,
// never timings: every rank must reach the same choice, run after run.
#pragma once

#include <cstddef>

#include "topology/topology.hpp"

namespace ringlet {

// Of network interfaces whose speed no rank knows.
inline constexpr int64_t kAssumedMegabits = 25'000;

double wire_bytes_per_second(const Topology& topology);

enum class Medium : uint8_t { kSharedMemory, kNetwork };

// How many hosts send to one at a time.
enum class Senders : uint8_t { kOne, kSeveral };

// Which way a rank's messages go. Over a network, sending costs a processor more than receiving.
enum class Direction : uint8_t { kBoth, kOut, kIn };

// The medium that limits a pipeline through all ranks.
inline Medium slowest_medium(const Topology& topology) {
  return topology.uses_network() ? Medium::kNetwork : Medium::kSharedMemory;
}

// `bytes` in messages of at most `chunk_bytes`.
struct Stream {
  double messages() const;
  double first_message() const;

  double bytes = 0;
  size_t chunk_bytes = 1;
};

struct MediumCost;
struct Costs;

// A call lasts as long as its longest chain of messages, plus the work of its busiest rank or of
// its busiest network interface. Where ranks share processors, it also lasts as long as their work
// takes in turns.
class Estimate {
 public:
  Estimate(const Topology& topology, bool on_device);

  // The chain has `hops` more messages. Each holds up the next for as long as `bytes` take to pass.
  void chain(Medium medium, double hops, double bytes = 0);
  // The same through ranks whose work is not the busiest one's, and so adds to the chain.
  void relay(Medium medium, double hops, double bytes = 0);
  // The busiest rank sends or receives the stream `times` more, and the average one `share` of it.
  void work(Medium medium, double times, const Stream& stream, double share = 1,
            Direction direction = Direction::kBoth);
  // The same for a copy within a rank.
  void copy(double bytes);
  // The busiest interface carries the stream `times` more in its busier direction.
  void wire(double times, const Stream& stream, Senders senders = Senders::kSeveral);

  // Data flows one way, so ranks go on to their next call while it travels.
  void flows_one_way() { flows_one_way_ = true; }

  // Of a lone call.
  double seconds() const;
  // Between calls that are made back to back.
  double interval() const;

 private:
  double seconds_per_wire_byte() const;
  const MediumCost& cost_of(Medium medium) const;

  const Topology& topology_;
  const Costs& costs_;
  double crowding_;
  bool flows_one_way_ = false;
  double hops_ = 0;
  double network_hops_ = 0;
  double chain_ = 0;
  double busiest_ = 0;
  double average_ = 0;
  double wire_ = 0;
};

}  // namespace ringlet
