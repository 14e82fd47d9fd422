//! A message that only makes a partition part of a transaction. It is committed to the job's own topics alone, and
//! readers leave it out.

use tidegate::log::{Message, Messages, PackedHeaders};

const NAME: &[u8] = b"tidegate-padding";

pub(super) fn padding() -> Messages {
    let (mut messages, mut buffer) = (Messages::default(), Vec::new());
    let headers = PackedHeaders::pack([(NAME, None)], &mut buffer);
    messages.push(Message { key: Some(NAME), headers, ..Message::default() });
    messages
}

#[inline]
pub(super) fn is_padding(message: &Message<'_>) -> bool {
    !message.headers.is_empty() && message.key == Some(NAME) && message.headers.iter().eq([(NAME, None)])
}
