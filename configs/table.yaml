# Any decision log. Add --data.path, --data.episode, --data.time and --data.action.
data:
  class_path: lfir.datamodules.TableData
