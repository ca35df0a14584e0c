# Any event log. Add --data.path, --data.episode, --data.time and --data.event.
model:
  search:
    penalty: 1.7
data:
  class_path: lfir.datamodules.EventsData
