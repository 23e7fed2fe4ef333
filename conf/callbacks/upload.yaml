# The default callbacks, and a copy of the run elsewhere: callbacks=upload callbacks.upload.to=s3://BUCKET/RUN
defaults:
  - default
  - _self_

upload:
  _target_: vintagelm.callbacks.upload.Upload
  to: null  # a path, HOST:PATH, ssh://USER@HOST:PORT/PATH, s3://BUCKET/PATH or rclone://REMOTE/PATH
  minutes: 2  # between passes
  data: true  # the shards too, once
