<mujoco>
  <worldbody>
    <light pos="0 -1 3"/>
    <geom type="plane" size="2 2 .1"/>
    <body name="cart" pos="0 0 .3">
      <joint name="x" type="slide" axis="1 0 0" damping="5"/>
      <geom type="box" size=".2 .2 .2" mass="1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="20"/></actuator>
</mujoco>
