#include "control/council/line.hpp"

namespace ringlet {
namespace {

using Presence = Standing::Presence;

constexpr auto kPauseBetweenCalls = std::chrono::milliseconds(100);
constexpr auto kLongestCall = std::chrono::seconds(8);

}  // namespace

Line::Line(Endpoint endpoint, const Id& seat, const Credentials& credentials, Instant now)
    : endpoint_(std::move(endpoint)), seat_(seat), credentials_(credentials), last_heard_(now) {}

void Line::advance_handshake(Instant now) {
  using State = Handshake::State;
  if (!endpoint_.is_local() && (endpoint_.address.empty() || endpoint_.port == 0)) return;
  // A call that hangs is made anew too, since the kernel tries ever more seldom.
  if (now >= next_call_) {
    if (handshake_) call_time_ = std::min<Duration>(2 * call_time_, kLongestCall);
    handshake_ = Handshake::call(endpoint_, {seat_, Purpose::kCouncil}, credentials_);
    next_call_ = now + call_time_;
  }
  const State state = handshake_ ? handshake_->advance() : State::kPending;
  if (state == State::kPending) return;
  if (state == State::kAccepted) {
    channel_.emplace(std::move(handshake_->socket()), kLargestCouncilMessage);
    edition_ = 0;
    is_owed_answer_ = has_hung_up_ = false;
  }
  is_refusing_ =
      state != State::kAccepted && (state != State::kClosed || handshake_->socket().was_refused());
  is_gone_ =
      state == State::kUnknownService || (is_refusing_ && (endpoint_.is_local() || has_hung_up_));
  handshake_.reset();
  next_call_ = now + kPauseBetweenCalls;
}

std::vector<ControlMessage> Line::advance(Instant now) {
  std::vector<ControlMessage> messages;
  if (!channel_ && !is_gone_) advance_handshake(now);
  if (!channel_) return messages;
  try {
    channel_->flush();
    while (auto message = channel_->receive()) {
      if (message->type == MessageType::kAnswer) {
        answer_ = decode<Answer>(message->body);
        is_owed_answer_ = false;
      } else {
        messages.push_back(std::move(*message));
      }
      last_heard_ = now;
    }
  } catch (const Error&) {
    // One that cannot be understood will count as silent.
    channel_.reset();
    answer_.reset();
    return messages;
  }
  if (channel_->is_closed()) {
    has_hung_up_ = channel_->was_closed_in_order();
    channel_.reset();
    answer_.reset();
    next_call_ = now;
    advance_handshake(now);
  }
  return messages;
}

void Line::ask(const Frame& question, uint64_t edition, Duration interval, Instant now) {
  if (!channel_) return;
  if (edition == edition_ && (is_owed_answer_ || now < last_asked_ + interval)) return;
  channel_->send(question);
  edition_ = edition;
  last_asked_ = now;
  is_owed_answer_ = true;
}

void Line::send(const Frame& frame) {
  if (channel_) channel_->send(frame);
}

void Line::add_watch(std::vector<Watch>& watches) const {
  if (channel_) watches.push_back(channel_->watch());
  if (handshake_) watches.push_back(handshake_->watch());
}

Standing Line::standing(uint64_t generation, Duration patience, Instant now) const {
  if (is_gone_) return {Presence::kGone};
  if (now - last_heard_ >= patience) return {Presence::kSilent};
  if (answer_ && answer_->generation == generation) return {Presence::kAnswering, &*answer_};
  return {is_refusing_ ? Presence::kRefusing : Presence::kAwaited};
}

}  // namespace ringlet
