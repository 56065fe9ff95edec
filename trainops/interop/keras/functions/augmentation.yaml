# Random changes to images of [row, height, width, channel]. A factor is the two ends of a uniform draw.
define:
  keras.RandomFlip(x, axis, active=training): >-
    SelectV2(RandomUniform([Shape(x)[0], 1, 1, 1]) < 0.5, ReverseV2(x, [axis]), x) if active else x

  keras.Draw(factor, rows): factor[0] + (factor[1] - factor[0]) * RandomUniform([rows, 1, 1])

  keras.RandomBrightness(x, factor, value_range, active=training):
    ops:
      shift: keras.Draw(factor, Shape(x)[0])[..., null] * (value_range[1] - value_range[0])
    returns: ClipByValue(x + shift, value_range[0], value_range[1]) if active else x

  ? keras.RandomContrast(x, factor, value_range=[0, 255], by_image=true, active=training)
  : ops:
      mean: Mean(x, [1, 2], true)
      gain: keras.Draw(factor, Shape(x)[0] if by_image else 1)[..., null]
    returns: ClipByValue((x - mean) * gain + mean, value_range[0], value_range[1]) if active else x

  keras.RandomRotation(x, factor, fill_mode='reflect', interpolation='bilinear', fill_value=0, active=training):
    ops:
      angle: 2 * pi * keras.Draw(factor, Shape(x)[0])
      down: Sin(angle) * keras.Offsets(x, 2) + Cos(angle) * keras.Offsets(x, 1)[:, null]
      right: Cos(angle) * keras.Offsets(x, 2) - Sin(angle) * keras.Offsets(x, 1)[:, null]
    returns: keras.Warp(x, down, right, fill_mode, interpolation, fill_value) if active else x

  ? keras.RandomZoom(x, height_factor, width_factor=null, fill_mode='reflect', interpolation='bilinear', fill_value=0,
      active=training)
  : ops:
      tall: 1 + keras.Draw(height_factor, Shape(x)[0])
      wide: tall if width_factor == null else 1 + keras.Draw(width_factor, Shape(x)[0])
      down: tall * keras.Offsets(x, 1)[:, null]
    returns: keras.Warp(x, down, wide * keras.Offsets(x, 2), fill_mode, interpolation, fill_value) if active else x

  ? keras.RandomTranslation(x, height_factor, width_factor, fill_mode='reflect', interpolation='bilinear',
      fill_value=0, active=training)
  : ops:
      down: keras.Offsets(x, 1)[:, null] - keras.Draw(height_factor, Shape(x)[0]) * Shape(x)[1]
      right: keras.Offsets(x, 2) - keras.Draw(width_factor, Shape(x)[0]) * Shape(x)[2]
    returns: keras.Warp(x, down, right, fill_mode, interpolation, fill_value) if active else x

  keras.Offsets(x, axis): CastLike(Range(0, Shape(x)[axis]) - (Shape(x)[axis] - 1) / 2, x)

  keras.Warp(x, down, right, fill_mode, interpolation, fill_value):
    doc: Each pixel comes from the place that is so far below and to the right of the centre.
    ops:
      i: keras.Inside(BroadcastTo(down, Shape(x)[:3]) + (Shape(x)[1] - 1) / 2, Shape(x)[1], fill_mode)
      j: keras.Inside(BroadcastTo(right, Shape(x)[:3]) + (Shape(x)[2] - 1) / 2, Shape(x)[2], fill_mode)
      across: (j - Floor(j))[..., null]
      upper: keras.Pixels(x, i, j, fill_value) * (1 - across) + keras.Pixels(x, i, Floor(j) + 1, fill_value) * across
      below: Floor(i) + 1
      lower: >-
        keras.Pixels(x, below, j, fill_value) * (1 - across) + keras.Pixels(x, below, Floor(j) + 1, fill_value) * across
    returns: >-
      keras.Pixels(x, i + 0.5, j + 0.5, fill_value) if interpolation == 'nearest'
      else lower + (upper - lower) * (below - i)[..., null]

  keras.Inside(place, n, fill_mode):
    doc: Where TensorFlow takes a pixel from, for a place that may be beyond the edge.
    ops:
      mirrored: n - 0.5 - Abs((place + 0.5) % (2 * n) - n)
      laps: Floor(Abs(place) / Maximum(n - 1, 1))
      wrapped: SelectV2(place < 0, place + n * (laps + 1), SelectV2(place > n - 1, place - n * laps, place))
    returns: >-
      place if fill_mode == 'constant'
      else ClipByValue(mirrored if fill_mode == 'reflect' else wrapped if fill_mode == 'wrap' else place, 0, n - 1)

  keras.Pixels(x, i, j, fill_value):
    ops:
      inside: i >= 0 and i < Shape(x)[1] and j >= 0 and j < Shape(x)[2]
      places: SelectV2(inside, Cast(i, int32) * Shape(x)[2] + Cast(j, int32), 0)
    returns: SelectV2(inside[..., null], GatherV2(Reshape(x, [Shape(x)[0], -1, Shape(x)[3]]), places, 1, 1), fill_value)
