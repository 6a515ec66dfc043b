// RUN: stepwell-opt %s -p relay-quantize,relay-fold-constants --print-debuginfo --split-input-file --verify-diagnostics | filecheck %s

// Steps of 1/4 in and 1/16 out make the weights 4 times larger before the shift. Channel 0 (0.75)
// then has room for a shift of 5, channel 1 (-10) for 1, and the dead channel 2 for any.
// CHECK-LABEL: @conv
// CHECK-DAG:  %[[X:.*]] = relay.quantize %x scale 0.25
// CHECK-DAG:  %[[W:.*]] = relay.constant [96, -80, 0] : !relay.tensor<3x1x1xi8>
// CHECK-DAG:  %[[BIAS:.*]] = relay.constant [528, 1, 1073741824] : !relay.tensor<3x1xi32>
// CHECK-DAG:  %[[SHIFT:.*]] = relay.constant [5, 1, 15] : !relay.tensor<3x1xi32>
// CHECK:      %[[ACC:.*]] = relay.conv %[[X]], %[[W]] strides [2] dilations [1] pads [1, 0] groups 1 widen {{.*}} loc("conv")
// CHECK-NEXT: %[[Y:.*]] = relay.requantize %[[ACC]], %[[BIAS]], %[[SHIFT]] low 0 high 96 {{.*}}"conv", "bias", "clip"
// CHECK-NEXT: relay.dequantize %[[Y]] scale 0.0625
func.func @conv(%x: !relay.tensor<1x1x4xf32>) -> !relay.tensor<1x3x3xf32> {
  %w = relay.constant [0.75, -10.0, 0.0] : !relay.tensor<3x1x1xf32>
  %b = relay.constant [1.0, 0.0, 1.0e+20] : !relay.tensor<3x1xf32>
  %six = relay.constant [6.0] : !relay.tensor<f32>
  %in = relay.calibrated %x scale 0.25 : !relay.tensor<1x1x4xf32>
  %conv = relay.conv %in, %w strides [2] dilations [1] pads [1, 0] groups 1 : !relay.tensor<1x3x3xf32> loc("conv")
  %biased = relay.add %b, %conv : !relay.tensor<1x3x3xf32> loc("bias")
  %relu = relay.relu %biased : !relay.tensor<1x3x3xf32> loc("clip")
  %clipped = relay.minimum %relu, %six : !relay.tensor<1x3x3xf32> loc("clip")
  %y = relay.calibrated %clipped scale 0.0625 layer : !relay.tensor<1x3x3xf32> loc("conv")
  func.return %y : !relay.tensor<1x3x3xf32>
}

// -----

// CHECK-LABEL: @residual
// CHECK:      %[[A:.*]] = relay.cast %a
// CHECK-NEXT: %[[DA:.*]] = relay.constant [96] : !relay.tensor<i32>
// CHECK-NEXT: %[[LEFT:.*]] = relay.multiply %[[A]], %[[DA]]
// CHECK-NEXT: %[[B:.*]] = relay.cast %b
// CHECK-NEXT: %[[DB:.*]] = relay.constant [32] : !relay.tensor<i32>
// CHECK-NEXT: %[[RIGHT:.*]] = relay.multiply %[[B]], %[[DB]]
// CHECK-NEXT: %[[SUM:.*]] = relay.add %[[LEFT]], %[[RIGHT]]
// CHECK-NEXT: %[[HALF:.*]] = relay.constant [64] : !relay.tensor<i32>
// CHECK-NEXT: %[[SHIFT:.*]] = relay.constant [7] : !relay.tensor<i32>
// CHECK-NEXT: relay.requantize %[[SUM]], %[[HALF]], %[[SHIFT]] low -128 high 127
func.func @residual(%a: !relay.tensor<4xi8>, %b: !relay.tensor<4xi8>) -> !relay.tensor<4xf32> {
  %x = relay.dequantize %a scale 0.75 : !relay.tensor<4xf32>
  %y = relay.dequantize %b scale 0.25 : !relay.tensor<4xf32>
  %sum = relay.add %x, %y : !relay.tensor<4xf32>
  %z = relay.calibrated %sum scale 1.0 layer : !relay.tensor<4xf32>
  func.return %z : !relay.tensor<4xf32>
}

// -----

// CHECK: relay.calibrated: cannot quantise the layer: no layer ends here
func.func @no_layer(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.calibrated %x scale 1.0 layer : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK: relay.add: its input has no scale
func.func @unmarked_input(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %sum = relay.add %x, %x : !relay.tensor<4xf32>
  %y = relay.calibrated %sum scale 1.0 layer : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK: relay.add: its scale is less than 1/127 of an operand's
func.func @too_fine(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %in = relay.calibrated %x scale 200.0 : !relay.tensor<4xf32>
  %sum = relay.add %in, %in : !relay.tensor<4xf32>
  %y = relay.calibrated %sum scale 1.0 layer : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
