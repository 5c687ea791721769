// The steps of plans in which data goes straight from the rank that has it to those that need it.
#pragma once

#include "collectives/algorithm.hpp"

namespace ringlet {

// The links by which `rank` reaches all others: one for its neighbours, and one for each of the
// rest.
Operands to_everyone(const Topology& topology, int rank, int channel);
// Where `rank` reads what `sender` writes to everyone.
Operand from_sender(const Topology& topology, int sender, int rank, int channel);

// Sends every other rank its segment of the input.
void send_to_owners(Lane& lane, const Topology& topology, int rank, int channel);
// What every rank sends `rank`, in the ranks' order, with its own input in its place.
Operands contributions(const Topology& topology, int rank, int channel);
// Puts every other rank's segment in the output. It was sent to everyone, or else to `rank` alone.
void collect_from_owners(Lane& lane, const Topology& topology, int rank, int channel, int lag,
                         bool sent_to_everyone);

// What an allreduce's stream costs like, given that a lone pair has kExchangeChannel for it.
Stream as_exchanged(const Topology& topology, Stream stream);
// The work of one such stage, in which each sender has the stream for each receiver.
void add_all_to_all(const Topology& topology, const Stream& stream, Estimate& estimate,
                    Senders senders = Senders::kSeveral);
// The same where a sender has one stream for all, which its neighbours read from one link.
void add_all_to_everyone(const Topology& topology, const Stream& stream, Estimate& estimate);
// The same between the root and each other rank, in the root's `direction`.
void add_star(const Topology& topology, const Stream& stream, Direction direction,
              Estimate& estimate);

}  // namespace ringlet
