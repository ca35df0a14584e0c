# Any event log. Add --data.path, --data.episode, --data.time and --data.event.
data:
  class_path: lfir.datamodules.EventsData
