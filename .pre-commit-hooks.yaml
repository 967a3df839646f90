- id: tflite-partition
  name: tflite-partition check
  description: Fail when a TensorFlow Lite model breaks a policy, or gets worse than its baseline.
  entry: tflite-partition check
  language: python
  files: (?i)\.(tflite|lite|tfl|task|litertlm)$
  require_serial: true
