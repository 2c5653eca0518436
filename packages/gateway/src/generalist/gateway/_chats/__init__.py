"""What is the same for every chat platform.

A message goes from its `Channel` through `Admission` into the inbox on disk. A `Room` takes it
from there to its session, and puts the replies in the `ChatOutbox`, which is on disk too. One
`ChannelServer` does all of this for one channel, and `Gateway` runs one for each.

A *chat* is a place on the platform to which messages are sent. A *room* is what has a session. The
two are the same, except that in a group each sender who has a private folder has their own room.
"""
